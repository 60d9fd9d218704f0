// Observes each request's final body for the prefix audit.
//
// No hook receives it. Setting a provider's `fetch` option would replace an auth plugin's, and needs the provider
// in the config. Every such function ends in the global `fetch`, so the plugin observes that.

import { splitBody } from '../../dsh/shared/request-body.mjs'
import { findCallingPlugin } from '../common/edit-watch.mjs'

/** @typedef {(sessionId: string, readBody: () => Promise<string>) => unknown} RequestListener */

const SESSION_HEADER = 'x-opencode-session-id'

/** One for each plugin instance. @type {Set<RequestListener>} */
const listeners = new Set()
let isWrapped = false

/** @type {(listener: RequestListener) => () => void} returns the function that removes `listener` */
export function observeRequests(listener) {
  // Another plugin may wrap the wrapper, so it is never removed.
  if (!isWrapped) {
    globalThis.fetch = new Proxy(fetch, {
      apply(target, receiver, [input, options]) {
        notifyListeners(input, options)
        return Reflect.apply(target, receiver, [input, options])
      },
    })
  }
  isWrapped = true
  listeners.add(listener)
  return () => listeners.delete(listener)
}

/** @type {(input: any, options?: any) => void} the arguments of `fetch` */
function notifyListeners(input, options) {
  try {
    const sessionId = new Headers(options?.headers ?? input?.headers).get(SESSION_HEADER)
    // Reading a stream in `options` would consume it.
    if (!sessionId || options?.body?.[Symbol.asyncIterator]) return
    const body = options?.body ?? input.clone().body
    const readBody = async () => (typeof body === 'string' ? body : new Response(body).text())
    for (const listener of listeners) listener(sessionId, readBody)
  } catch {
    // `fetch` itself reports invalid arguments.
  }
}

/** @type {(plugin: import('./harness.mjs').Plugin, session: import('./session.mjs').Session, readBody: () => Promise<string>) => void} */
export function auditRequest({ client, isAlone }, session, readBody) {
  const [{ provider, editWatch }, history] = [session, session.listHistoryIds()]
  // A plugin's own `fetch` can edit any part.
  if (!isAlone) editWatch.addPlugin(findCallingPlugin())
  client.getRecorder(session).auditor.auditRequest(async () => {
    const body = session.bodyParser.parseBody(await readBody())
    // A title or a summary has no tools. A title's request is concurrent with a step's, and has the same headers.
    if (!body || splitBody(body).tools.length === 0) return undefined
    return { body, history, provider, ...editWatch.describePlugins() }
  })
}

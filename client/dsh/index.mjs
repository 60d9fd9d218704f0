// The cachesafe plugin for DeepSeek Harness. It forwards tool calls, results and session events to the daemon,
// and keeps the stock pruner from rewriting history.

import { registerAudit } from './audit.mjs'
import { Guard } from './guard.mjs'
import { createSessionLog } from './harness.mjs'
import { Client } from './shared/client.mjs'
import { NODE_RUNTIME } from './shared/node.mjs'
import { getDshHome } from './shared/places.mjs'
import { registerToolHooks } from './tool-hooks.mjs'

/** @import { Context, Session } from './harness.mjs' */

export const name = 'cachesafe'

/** On the global object, because two mounts may be two copies of this file. */
const MOUNTS = Symbol.for('cachesafe.mounts')

/** @type {(ctx: Context, config?: object | null) => void} */
export function apply(ctx, config) {
  /** Only the first is active. The next starts when it is disposed. @type {Array<() => void>} */
  const mounts = Reflect.get(globalThis, MOUNTS) ?? []
  Reflect.set(globalThis, MOUNTS, mounts)
  let stop = async () => {}
  const start = () => {
    stop = activatePlugin(ctx, config ?? {})
  }
  ctx.effect(() => {
    if (mounts.push(start) === 1) start()
    return () => {
      const [stopped, index] = [stop(), mounts.indexOf(start)]
      mounts.splice(index, 1)
      try {
        if (index === 0) mounts[0]?.()
      } catch {
        // The whole harness is shutting down, and the next mount with it.
      }
      return stopped
    }
  })
}

/**
 * Never waits for the daemon. Returns the disposer.
 * @type {(ctx: Context, config: object) => () => Promise<void>}
 */
function activatePlugin(ctx, config) {
  const hello = { harness: 'dsh', home: getDshHome(), profile: ctx.get('profileContext')?.name, config }
  const createLog = (/** @type {Session} */ session) => createSessionLog(ctx, session)
  const client = new Client(hello, 'the cachesafe row', createLog, NODE_RUNTIME)
  ctx.on('session/event', (session, { type }) => {
    // The harness may exit as soon as a turn ends.
    if (type === 'turn/end') client.getRecorder(session).syncEvents()
    else client.getRecorder(session).scheduleSync()
  })
  // A request is frozen. A plugin edits one by sending a copy, which also arrives here.
  ctx.on('llm/stream', ({ sessionId, purpose, messages }, next) => {
    const session = !purpose && ctx.get('sessions')?.get(sessionId)
    if (session) client.getRecorder(session).context.request = messages
    return next()
  })
  ctx.on('session/disposed', (session) => client.endSession(session))
  const disposables = [
    new Guard({ ctx, client }),
    registerToolHooks({ ctx, client }),
    registerAudit({ ctx, client }),
  ]
  client.stub.start()
  return () => {
    for (const disposable of disposables) disposable.dispose()
    return client.close()
  }
}

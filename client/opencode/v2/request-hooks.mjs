// The hooks around other plugins' hooks on a request. Each exported function is a first hook, and returns the last.

import { warnOnce } from '../../dsh/shared/log.mjs'
import { watchAccess } from '../common/access-watch.mjs'
import { EditWatch, findCallingPlugin } from '../common/edit-watch.mjs'
import { catchErrors, waitForDispatch } from '../common/plugin.mjs'
import { getSentContent } from './harness.mjs'

/**
 * @import { BodyEvent, Plugin, RequestEvent } from './harness.mjs'
 * @import { Session } from './session.mjs'
 */

const BODY_METHODS = ['clone', 'text', 'json', 'arrayBuffer', 'bytes', 'blob']

/**
 * Gives whole results to the plugins that read the messages of `event`, which is any request with the history.
 * @type {(plugin: Plugin, session: Session, event: RequestEvent, editWatch?: EditWatch) => Promise<() => Promise<void>>}
 */
export async function exposeResults({ hookOrder }, session, event, editWatch = new EditWatch()) {
  const [{ cuts }, { messages }] = [session, event]
  await cuts.loaded
  session.loadMessages()
  const expansions = cuts.expandCuts(messages, ({ isRevoked }) => isRevoked)
  const expandRemainingCuts = () => {
    for (const [key, cut] of cuts.expandCuts(messages, ({ isRevoked }) => !isRevoked))
      expansions.set(key, cut)
  }
  const watchStoppers = hookOrder.isAlone
    ? []
    : [
        editWatch.watchProperty(event, 'messages', expandRemainingCuts),
        editWatch.watchProperty(event, 'system'),
        editWatch.watchProperty(event, 'tools'),
      ]
  return () => {
    for (const stopWatch of watchStoppers) stopWatch()
    return cuts.collapseResults(event.messages, expansions, session.latestReplyId)
  }
}

/** @type {(plugin: Plugin, session: Session, event: RequestEvent) => Promise<() => Promise<void>>} */
export async function prepareStep(plugin, session, event) {
  const [{ client, hookOrder }, editWatch] = [plugin, new EditWatch()]
  const [recorder, history] = [client.getRecorder(session), event.messages.flatMap(({ id }) => id ?? [])]
  session.request = undefined
  const collapseResults = await exposeResults(plugin, session, event, editWatch)
  return async () => {
    await collapseResults()
    await revokeOrphanedRepeats(plugin, session, event)
    session.request = { event, history, editWatch, isWatched: hookOrder.isOutermost }
    recorder.context.request = () => listSentValues(event)
    recorder.setGuardState('no pruner')
    // Otherwise the next call would wait for the sync. A plugin may register a hook at any time.
    waitForDispatch().then(
      catchErrors(() => Promise.all([recorder.syncEvents(), hookOrder.isAlone || hookOrder.moveHooksLast()])),
    )
    await plugin.showWarnings()
  }
}

/**
 * A summary, a revert or a plugin may have removed the source of a repeat that `event` is the first to carry.
 * @type {(plugin: Plugin, session: Session, event: RequestEvent) => Promise<void>}
 */
async function revokeOrphanedRepeats({ client }, session, event) {
  const { cuts, step, latestReplyId } = session
  const repeats = client.getRecorder(session).context.takeOrphanedRepeats(() => listSentValues(event), step)
  const expansions = cuts.expandCuts(
    event.messages,
    ({ callId, replyId }) => replyId === latestReplyId && repeats.some((repeat) => repeat.callId === callId),
  )
  await cuts.revokeCuts([...expansions.values()])
  await cuts.collapseResults(event.messages, expansions, latestReplyId)
}

/** @param {RequestEvent} event whose arguments and results to return, as the daemon received them */
function listSentValues({ messages }) {
  return messages.flatMap(({ content }) =>
    content.map((part) => getSentContent(part) ?? part.result ?? part.input),
  )
}

/** @type {(plugin: Plugin, session: Session, event: BodyEvent & {request: Request}) => () => void} */
export function observeHttpRequest(plugin, session, event) {
  const stopWatch =
    !plugin.hookOrder.isAlone && watchBody(event, (name) => reportBodyReader(plugin, session, event, name))
  return () => {
    if (stopWatch) stopWatch()
    const copy = event.request.clone()
    auditStep(plugin, session, event, () => copy.text())
  }
}

/** @type {(event: {request: Request}, onRead: (plugin?: string) => void) => () => void} returns the stop function */
function watchBody(event, onRead) {
  /** @type {Array<() => unknown>} */
  const finalizers = []
  const watchRequest = (/** @type {Request} */ request) => {
    // An auth plugin that copies the request with other headers passes the stream on. Only a read locks it.
    const handleStreamAccess = () => {
      const [{ body }, name] = [request, findCallingPlugin()]
      finalizers.push(() => body?.locked && onRead(name))
    }
    finalizers.push(
      watchAccess(request, BODY_METHODS, () => onRead(findCallingPlugin())),
      watchAccess(request, ['body'], handleStreamAccess),
    )
    return request
  }
  let request = watchRequest(event.request)
  Object.defineProperty(event, 'request', {
    get: () => request,
    set(newRequest) {
      if (newRequest !== request) request = watchRequest(newRequest)
    },
  })
  return () => {
    for (const finalize of finalizers) finalize()
  }
}

/** @type {(plugin: Plugin, session: Session, event: BodyEvent & {frame: string}) => () => void} */
export function observeFrame(plugin, session, event) {
  const stopWatch =
    !plugin.hookOrder.isAlone &&
    watchAccess(event, ['frame'], () => reportBodyReader(plugin, session, event, findCallingPlugin()))
  return () => {
    if (stopWatch) stopWatch()
    auditStep(plugin, session, event, async () => event.frame)
  }
}

/**
 * A body cannot be edited after a plugin has read it, since that plugin may have signed it.
 * @type {(plugin: Plugin, session: Session, event: BodyEvent, name?: string) => void}
 */
function reportBodyReader({ filteredProviders }, { request }, { model: { providerID } }, name) {
  request?.editWatch.addPlugin(name)
  filteredProviders.add(providerID)
  warnOnce(
    `the plugin ${name ?? 'of unknown name'} reads the body of each request to ${providerID}, and` +
      ' may be a secret filter, so results for that provider are sent uncut.',
  )
}

/** @type {(plugin: Plugin, session: Session, event: BodyEvent, readBody: () => Promise<string>) => void} */
function auditStep({ client, showWarnings }, session, { kind, model }, readBody) {
  if (kind !== 'primary' || !session.request) return
  const [{ auditor }, { history, editWatch }] = [client.getRecorder(session), session.request]
  auditor.auditRequest(async () => {
    await waitForDispatch()
    const body = session.bodyParser.parseBody(await readBody())
    // OpenCode sends only the new messages over a WebSocket, unless the prefix has changed.
    if (!body || body.previous_response_id) return undefined
    return { body, history, provider: model.providerID, ...editWatch.describePlugins() }
  })
  auditor.idle.then(catchErrors(showWarnings))
}

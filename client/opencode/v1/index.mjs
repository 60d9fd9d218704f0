// The plugin for OpenCode 1. It forwards tool calls, results and session events to the daemon, disables the stock
// pruner, and permits the agent to open originals.

import { join } from 'node:path'
import { isMainThread } from 'node:worker_threads'
import { setLogWriter } from '../../dsh/shared/log.mjs'
import { EditWatch } from '../common/edit-watch.mjs'
import { catchErrors, createClient } from '../common/plugin.mjs'
import { SessionMap } from '../common/session-map.mjs'
import { auditRequest, observeRequests } from './audit.mjs'
import { submitNewResults } from './first-pass.mjs'
import { allowOriginals } from './permissions.mjs'
import { disablePruner, listPrunableResults, pruneForSummary, warnPrunerDisabled } from './pruner.mjs'
import { Session } from './session.mjs'

/** @import { Host, Message, Plugin } from './harness.mjs' */

/** @param {Host} host */
export function createHooks(host) {
  /** @type {Plugin['client']} */
  const client = createClient()
  /** @type {Plugin} */
  const plugin = { host, client, settings: {}, isAlone: false, hasLaterTransform: false }
  /** @type {import('../../dsh/shared/wire.mjs').GuardState} */
  let guardState = 'unsupported'
  const sessions = new SessionMap(client, (id) => new Session(id, host))
  const { findSession, getSession } = sessions
  const stopObserving = observeRequests((id, readBody) => {
    const session = findSession(id)
    if (session) auditRequest(plugin, session, readBody)
  })
  const showToast = (/** @type {string} */ message) =>
    host.client.tui.showToast({ body: { message, variant: 'warning', duration: 10_000 } }).catch(() => {})
  // The terminal interface runs its plugins in a worker.
  if (!isMainThread) setLogWriter(showToast)
  client.stub.start()

  /** @param {{messages: Message[]}} output the messages that are about to be sent */
  async function prepareRequest(output) {
    const { messages } = output
    if (messages.length === 0) return
    const session = getSession(messages[0].info.sessionID)
    if (guardState === 'guarded') warnPrunerDisabled()
    session.editWatch = new EditWatch()
    await session.loadMessages()
    await submitNewResults(plugin, session, output)
    session.startStep(messages)
    if (session.isSummarizing && guardState === 'guarded') pruneForSummary(messages)
    session.isSummarizing = false
    client.getRecorder(session).setGuardState(guardState)
    client.getRecorder(session).scheduleSync()
  }

  /** @param {{type: string, properties: any}} event */
  async function handleEvent({ type, properties }) {
    const session = findSession(properties?.sessionID)
    if (!session) return
    if (type === 'message.updated' && properties.info.time.completed) session.addMessage(properties.info)
    if (type === 'message.part.updated' && session.unsentParts.has(properties.part.callID)) {
      session.unsentParts.set(properties.part.callID, properties.part)
    }
    if (type === 'message.removed') session.messageIds.delete(properties.messageID)
    if (type === 'session.idle') {
      sessions.scheduleEviction(properties.sessionID)
      const refusedParts = guardState === 'guarded' ? listPrunableResults(session.requestMessages) : []
      client.getRecorder(session).addRefusedSeqs(session.getSeqs(refusedParts))
      session.requestMessages = []
      await client.getRecorder(session).syncEvents()
    }
    if (type === 'session.deleted') sessions.evictSession(properties.sessionID)
  }

  return {
    config: catchErrors((settings) => {
      plugin.settings = settings
      plugin.isAlone = settings.plugin?.length === 1
      guardState = disablePruner(settings, client.config)
      allowOriginals(settings, join(client.stateDirectory, 'originals'), host)
    }),
    'chat.params': catchErrors(({ sessionID, agent, model }) => {
      const session = getSession(sessionID)
      session.modelLimits.set(`${model.providerID}/${model.id}`, model.limit)
      if (agent !== 'title') session.provider = model.providerID
    }),
    'experimental.chat.system.transform': catchErrors(({ sessionID }, output) =>
      findSession(sessionID)?.editWatch.watchProperty(output, 'system'),
    ),
    'tool.execute.before': async (
      /** @type {any} */ { tool, sessionID, callID },
      /** @type {any} */ { args },
    ) => {
      const session = getSession(sessionID)
      const refusal = await client.checkCall(session, () => session.describeCall(callID, tool, args))
      if (refusal) throw new Error(refusal)
    },
    'tool.execute.after': catchErrors(({ sessionID, callID }) =>
      getSession(sessionID).unsentParts.set(callID, undefined),
    ),
    'experimental.session.compacting': catchErrors(({ sessionID }) => {
      getSession(sessionID).isSummarizing = true
    }),
    'experimental.chat.messages.transform': catchErrors((_, output) => prepareRequest(output)),
    event: catchErrors(({ event }) => handleEvent(event)),
    dispose: catchErrors(() => {
      stopObserving()
      return client.close()
    }),
  }
}

// The plugin for OpenCode 2. It forwards tool calls, results and session events to the daemon, and permits the agent
// to open originals. This version has no pruner.

import { catchErrors, createClient } from '../common/plugin.mjs'
import { SessionMap } from '../common/session-map.mjs'
import { openDatabase } from './database.mjs'
import { HookOrder } from './hook-order.mjs'
import { deleteStoredCuts } from './logged-cuts.mjs'
import { evaluatePermission } from './permissions.mjs'
import { exposeResults, observeFrame, observeHttpRequest, prepareStep } from './request-hooks.mjs'
import { Session } from './session.mjs'
import { readSettings } from './settings.mjs'
import { checkCall, submitResult } from './tool-hooks.mjs'
import { redirectWarnings } from './warnings.mjs'

/** @import { Plugin, ToolEvent } from './harness.mjs' */

const TURN_END_EVENTS = ['succeeded', 'failed', 'interrupted'].map(
  (outcome) => `session.execution.${outcome}`,
)
const REQUEST_HOOKS = {
  context: prepareStep,
  compaction: exposeResults,
  generate: exposeResults,
  'http.request': observeHttpRequest,
  'experimental.ws.send': observeFrame,
}

/** @type {(host: any) => Promise<() => Promise<void>>} returns the function that unloads the plugin */
export async function registerHooks(host) {
  const showWarnings = await redirectWarnings(host)
  const [database, hookOrder] = [await openDatabase(host.app.channel), new HookOrder(host)]
  /** @type {Promise<any[]> | undefined} */
  let models
  /** @type {Plugin} */
  const plugin = {
    host,
    client: createClient(),
    hookOrder,
    showWarnings,
    filteredProviders: new Set(),
    settings: readSettings(host.location.directory),
    listModels: () => (models ??= host.model.list().then((/** @type {any} */ { data }) => data)),
  }
  const { client } = plugin
  const sessions = new SessionMap(client, (id) => new Session(id, host, database))
  const { getSession } = sessions
  /** The running `read` calls, each as its message's id and its own. @type {Set<string>} */
  const reads = new Set()

  /** @param {{type: string, data: any}} event */
  async function handleEvent({ type, data }) {
    if (type === 'plugin.updated') return hookOrder.inspectPlugins()
    if (type === 'config.updated') plugin.settings = readSettings(host.location.directory)
    if (type === 'session.deleted') {
      sessions.evictSession(data.sessionID)
      await deleteStoredCuts(host.storage, data.sessionID)
    }
    const session = sessions.findSession(data?.sessionID)
    if (!session) return
    session.loadMessages()
    if (session.isIdle) sessions.scheduleEviction(data.sessionID)
    await Promise.all([client.getRecorder(session).syncEvents(), showWarnings()])
  }

  await host.session.hook(
    'prompt',
    catchErrors(() => {
      models = undefined
      return hookOrder.inspectPlugins()
    }),
  )
  for (const [name, hook] of Object.entries(REQUEST_HOOKS))
    await hookOrder.addHookPair(name, (event) => hook(plugin, getSession(event.sessionID), event))
  hookOrder.addLastHook('tool', 'execute.before', async (/** @type {ToolEvent} */ event) => {
    let refusal
    await catchErrors(async () => {
      if (event.tool === 'read') reads.add(event.messageID + event.id)
      refusal = await checkCall(plugin, getSession(event.sessionID), event)
    })()
    if (refusal) throw new Error(refusal)
  })
  hookOrder.addLastHook(
    'tool',
    'execute.after',
    catchErrors((event) => {
      reads.delete(event.messageID + event.id)
      return submitResult(plugin, getSession(event.sessionID), event)
    }),
  )
  hookOrder.addLastHook(
    'permission',
    'evaluate',
    catchErrors((event) =>
      evaluatePermission(plugin, event, reads.has(event.source?.messageID + event.source?.id)),
    ),
  )
  await hookOrder.moveHooksLast()

  const controller = new AbortController()
  const types = ['plugin.updated', 'config.updated', 'session.deleted', ...TURN_END_EVENTS]
  catchErrors(async () => {
    for await (const event of host.event.subscribe({ types, signal: controller.signal }))
      await catchErrors(handleEvent)(event)
  })()
  client.stub.start()
  return catchErrors(async () => {
    controller.abort()
    for (const session of sessions.listSessions()) session.loadMessages()
    database.close()
    await client.close()
  })
}

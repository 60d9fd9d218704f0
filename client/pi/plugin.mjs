// The cachesafe extension for pi. It forwards tool calls, results and session events to the daemon. pi never
// rewrites what it has sent, so there is no pruner to guard.

import { join } from 'node:path'
import { Client } from '../dsh/shared/client.mjs'
import { logMessage, setLogWriter } from '../dsh/shared/log.mjs'
import { NODE_RUNTIME, readConfigFile } from '../dsh/shared/node.mjs'
import { createSessionLog, describeBranch } from './history.mjs'
import { FILTERED_REQUEST_EVENT, FILTERED_RESULT_EVENT, patchExtensionRunner } from './hook-order.mjs'
import { checkCall, submitResult, trackRequest } from './tool-hooks.mjs'

/** @import { Api, Host, SessionManager } from './harness.mjs' */

/** @type {(pi: Api, host: Host) => void} */
export function activatePlugin(pi, host) {
  const home = host.getAgentDir()
  const configPath = join(home, 'cachesafe.json')
  const createLog = (/** @type {SessionManager} */ session) => createSessionLog(session, home)
  const client = new Client(
    { harness: 'pi', home, config: readConfigFile(configPath) },
    configPath,
    createLog,
    NODE_RUNTIME,
  )
  const isSupported = patchExtensionRunner(host.ExtensionRunner)
  /** Under `--no-session` pi stores nothing, so neither does cachesafe. @type {Api['on']} */
  const onLoggedSession = (name, handler) =>
    pi.on(name, (event, ctx) => (ctx.sessionManager.getSessionFile() ? handler(event, ctx) : undefined))

  pi.on('session_start', (_, { ui, mode }) => {
    if (mode === 'tui') setLogWriter((line) => ui.notify(line, 'warning'))
    if (!isSupported)
      logMessage('this version of pi is not supported, so results are sent uncut. Upgrade cachesafe.')
    client.stub.start()
  })
  pi.on('session_shutdown', () => client.close())
  onLoggedSession('message_end', (_, { sessionManager }) => {
    client.getRecorder(sessionManager).setGuardState(isSupported ? 'no pruner' : 'unsupported')
    client.getRecorder(sessionManager).scheduleSync()
  })
  onLoggedSession('tool_call', async (event, ctx) => {
    const reason = await checkCall(client, ctx, event)
    return reason ? { block: true, reason } : undefined
  })
  // A step's request is the first after `turn_start`. Later ones only keep the cache warm.
  let isStepPending = false
  pi.on('turn_start', () => {
    isStepPending = true
  })
  onLoggedSession(FILTERED_REQUEST_EVENT, (event, ctx) => {
    trackRequest(client, ctx, event)
    if (!isStepPending) return
    isStepPending = false
    const [provider, { history, hasContextEdit }] = [ctx.model?.provider, describeBranch(ctx.sessionManager)]
    const request = { body: event.payload, history, provider, ...event.describeExtensions(hasContextEdit) }
    client.getRecorder(ctx.sessionManager).auditor.auditRequest(() => request)
  })
  onLoggedSession(FILTERED_RESULT_EVENT, async (event, ctx) => {
    event.message = await submitResult(pi, client, ctx, event)
  })
}

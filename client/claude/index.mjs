// The cachesafe mod for Claude Code. It forwards tool calls, results, requests and session events to the daemon, and permits
// the agent to open originals. Claude Code skips a hook that throws, so a failure here fails no tool call.

import { Client, parseConfig } from '../dsh/shared/client.mjs'
import { setLogWriter } from '../dsh/shared/log.mjs'
import { BridgeRuntime } from './bridge.mjs'
import { appendResults, restoreOrphanedRepeats } from './first-pass.mjs'
import { runPostToolUseHooks } from './full-output.mjs'
import { hasOtherHooks, isBuiltIn, listHookingMods } from './harness.mjs'
import { allowOriginals, namesOriginals } from './permissions.mjs'
import { Session } from './session.mjs'

/**
 * @import { Host, Plugin } from './harness.mjs'
 * @typedef {($: any, event: any, next: any) => unknown} Hook
 */

/** `status` and the audit's message may lag by this much during a turn. */
const SYNC_DELAY_MS = 1000

/** @type {Plugin} */
let plugin
/** All loaded mods, or only this one after its own reload. @type {string[]} */
let modNames = []
let isWatchingChecks = false
let isWatchingSteps = false
/** By agent id, which is undefined for the main agent. @type {Map<string | undefined, Session>} */
const sessions = new Map()
/** @type {WeakSet<Session>} */
const unsyncedSessions = new WeakSet()

/** @param {{(name: string, hook: Hook): void, (name: string, matcher: object, hook: Hook): void}} on */
export function register(on) {
  on('engine.create', (_, event, next) => {
    modNames = event.plugins
    return next(event)
  })

  on('session.start', async ($, event, next) => {
    // Claude Code puts the mod's name before each line.
    setLogWriter((line) => $.ui.log(line.replace(/^cachesafe: /, '')))
    plugin = await createPlugin(createHost($))
    plugin.client.stub.start()
    if (!plugin.isAlone) watchOtherMods()
    return next(event)
  })

  // A mod that is enabled later in the session passes through here.
  on('plugin.register', (_, event, next) => {
    if (plugin?.isAlone && event.tier !== 'builtin' && event.uses.events.length > 0) watchOtherMods()
    return next(event)
  })

  /** Each hook costs time, and these only reveal what other mods do. */
  function watchOtherMods() {
    plugin.isAlone = false
    on('tool.run', { tool: 'Bash' }, async (_, event, next) => {
      const [call, result] = [
        sessions.get(event.agentId)?.pendingCalls.get(event.tool_use_id),
        await next(event),
      ]
      if (call) call.mayBeFiltered ||= hasOtherHooks(next)
      return result
    })
    // A changed section or tool reaches a running session only after its mod invalidates it.
    on('ui.invalidate', { event: ['prompt.section', 'tool.describe', 'tool.offer'] }, (_, event, next) => {
      const names = plugin.modsByPart[event.event === 'prompt.section' ? 'system' : 'tools']
      if (!isBuiltIn(next.origin.plugin)) names.add(next.origin.plugin)
      return next(event)
    })
  }

  /** For a policy that hides requests from this mod. This hook costs a round trip for each streamed chunk. */
  function watchSteps() {
    isWatchingSteps = true
    on('turn.step', async function* (_, event, next) {
      const session = sessions.get(event.agentId)
      session?.startStep()
      if (session) session.hasRequestFilter ||= !plugin.isAlone
      return yield* next(event)
    })
  }

  /** Added at the first call that names an original, since it then runs for every call of these tools. */
  function watchPermissionChecks() {
    isWatchingChecks = true
    on('tool.check', { tool: ['Read', 'Grep', 'Bash'] }, async (_, event, next) =>
      allowOriginals(plugin, event, await next(event)),
    )
  }

  on('turn.start', async (_, event, next) => {
    const session = await loadSession(event.agentId)
    session.startTurn(event.text)
    return next(event)
  })

  on('http.fetch', async (_, event, next) => {
    const [{ body, headers }, time] = [event.init ?? {}, Date.now()]
    const session = sessions.get(headers?.['x-claude-code-agent-id'])
    if (next.origin.tier !== 'core' || typeof body !== 'string' || !session?.startStep(body))
      return next(event)
    const response = await next(event)
    session.hasRequestFilter = hasOtherHooks(next)
    const sentBody = session.hasRequestFilter ? next.trace.at(-1).received.init.body : body
    session.auditor.addRequest({ body: sentBody, time, modNames: listHookingMods(next, modNames) })
    return response
  })

  on('tool.call', async ($, event, next) => {
    const { tool, tool_use_id: callId, agentId, ...args } = event
    if (!isWatchingChecks && !plugin.isManaged && namesOriginals(args)) watchPermissionChecks()
    const session = sessions.get(agentId) ?? (await loadRunningSession(agentId))
    if (!session || !callId || !(await session.isLogged())) return next(event)
    if (session.step === 0) {
      // A call without a request: the requests are hidden, and with them any other mod's hook on them.
      session.hasRequestFilter = !plugin.isAlone
      session.startStep()
      if (!isWatchingSteps) watchSteps()
    }
    const source = { call_id: callId, tool, arguments: args, cwd: await $.session.cwd(), step: session.step }
    const call = session.addCall(source)
    scheduleSync(session)
    const refusal = session.mayHaveCuts && (await plugin.client.checkCall(session, () => source))
    if (refusal) return { deny: refusal }
    const result = await next(event)
    call.mayBeFiltered ||= hasOtherHooks(next)
    return result
  })

  on(
    'classic.PostToolUse',
    { tool_name: 'Bash', tool_response: { persistedOutputPath: /./ } },
    (_, event, next) => {
      const call = sessions.get(event.agent_id)?.pendingCalls.get(event.tool_use_id)
      return call ? runPostToolUseHooks(plugin, call, event, next) : next(event)
    },
  )

  on('session.append', { door: 'tool-result' }, (_, event, next) => {
    const session = sessions.get(event.agentId)
    return session ? appendResults(plugin, session, event, next) : next(event)
  })

  on('session.compact', async (_, event, next) => {
    const [session, result] = [sessions.get(event.agentId), await next(event)]
    if (!session || !result.messages || event.trigger === 'precompute') return result
    session.expectedText = ''
    return restoreOrphanedRepeats(session, result)
  })

  on('turn.complete', ($, event, next) => {
    const session = sessions.get(event.agentId)
    // Under `--print`, Claude Code ends the bridge before `session.end`, but after this work.
    if (session) $.session.waitUntil(finishTurn(session))
    return next(event)
  })

  on('session.end', async (_, event, next) => {
    // After `/clear` or `/resume`, the process continues with another session.
    if (!['clear', 'resume'].includes(event.reason)) await plugin.client.close()
    return next(event)
  })
}

/**
 * Claude Code refuses a module that passes `$` to another file.
 * @type {($: any) => Host}
 */
function createHost($) {
  return {
    readInstallation: async () => JSON.parse(await $.fs.read(`${$.plugin.root}/installation.json`)),
    openChild: async (argv) => (await $.process.open({ argv, cwd: '/' })).token,
    sendToChild: (token, text) => $.process.send({ token, text }),
    readFromChild: (token) => $.process.read({ token }),
    closeChild: (token) => $.process.close({ token }),
    startTimer: (callback, delayMs) => $.clock.after(delayMs, callback),
    exists: (path) => $.fs.exists(path),
    stat: (path) => $.fs.stat(path, { resolve: true }),
    readFile: (path, range = {}) => $.fs.read(path, range),
    readSetting: (key) => $.settings.read({ key }),
    checkPermission: (tool, input) => $.tool.check({ tool, input }),
    listMessages: (query) => $.session.messages(query),
    listTools: () => $.tool.list(),
    listAgents: () => $.agent.list(),
    getModel: () => $.session.model(),
    getUsage: (query = {}) => $.session.usage(query),
    getOutputLimits: () =>
      Promise.all([
        $.env.get('CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS'),
        $.env.get('BASH_MAX_OUTPUT_LENGTH'),
      ]),
    async describeMainSession() {
      const [id, { transcriptPath }, project] = await Promise.all([
        $.session.id(),
        $.session.info(),
        $.session.root(),
      ])
      return { id, transcriptPath, project }
    },
  }
}

/** @type {(host: Host) => Promise<Plugin>} */
async function createPlugin(host) {
  const { home, bridge } = await host.readInstallation()
  const [configPath, runtime] = [`${home}/cachesafe.json`, new BridgeRuntime(host, bridge)]
  const config = (await host.exists(configPath))
    ? await host.readFile(configPath).then((/** @type {string} */ text) => parseConfig(() => text), String)
    : {}
  const hello = { harness: 'claude', home, config }
  const client = new Client(
    hello,
    configPath,
    (/** @type {Session} */ session) => session.transcript,
    runtime,
  )
  const isManaged = modNames.includes('cc-plugin-sec-default')
  const isAlone = modNames.length > 1 && modNames.every((name) => name === 'cachesafe' || isBuiltIn(name))
  const modsByPart = { tools: new Set(), system: new Set() }
  const state = { isAlone, isManaged, canReplaceRows: true, modsByPart, compactionSettings: new Map() }
  return { host, runtime, client, home, ...state }
}

/** @param {string | undefined} agentId */
async function loadSession(agentId) {
  const main = await plugin.host.describeMainSession()
  const previous = sessions.get(agentId)
  // `/clear`, `/resume` and `/branch` change the path.
  if (previous && previous.mainTranscriptPath === main.transcriptPath) return previous
  if (previous) plugin.client.endSession(previous)
  const session = new Session(plugin, main, agentId)
  sessions.set(agentId, session)
  return session
}

/** @param {string | undefined} agentId whose turn started before this mod loaded, unless it is an internal fork */
async function loadRunningSession(agentId) {
  const isListed =
    !agentId || (await plugin.host.listAgents()).some((/** @type {any} */ { id }) => id === agentId)
  const session = isListed ? await loadSession(agentId) : undefined
  if (session && !session.isRunning) session.startTurn('')
  return session
}

/** @param {Session} session */
function scheduleSync(session) {
  if (unsyncedSessions.has(session)) return
  unsyncedSessions.add(session)
  plugin.runtime.startTimer(() => {
    unsyncedSessions.delete(session)
    if (session.isRunning) session.syncEvents().catch(() => {})
  }, SYNC_DELAY_MS)
}

/** @param {Session} session */
async function finishTurn(session) {
  await session.finishTurn()
  if (!session.agentId || session.isRunning) return
  sessions.delete(session.agentId)
  plugin.client.endSession(session)
}

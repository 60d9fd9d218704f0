// Forwards each step's request to the prefix audit, with the plugins that could have changed it.

import { getHistory } from './history.mjs'
import { observeRequests } from './request-observer.mjs'
import { getErrorMessage, warnOnce } from './shared/log.mjs'
import { splitBody } from './shared/request-body.mjs'

/** @import { Context, Effect, Plugin, Session } from './harness.mjs' */

const STOCK_MODULE = /^(@deepseek-ai\/|cordis:)/
const STREAM_HOOK = 'ctx.on("llm/stream")'
const ASSEMBLE_HOOK = 'ctx.on("system-prompt/assemble")'
/** The labels that DSH gives to the registrations that can change each part. */
const TOOL_EFFECTS = [
  STREAM_HOOK,
  ASSEMBLE_HOOK,
  'systemPrompt.tools()',
  'tools.register()',
  'tools.restrict()',
]
const SYSTEM_EFFECTS = [STREAM_HOOK, ASSEMBLE_HOOK, 'systemPrompt.section()', 'systemPrompt.variable()']

/** @type {(plugin: Plugin) => {dispose: () => void}} */
export function registerAudit({ ctx, client }) {
  /** Those whose agent is about to send a step's request. @type {WeakSet<Session>} */
  const pendingSessions = new WeakSet()
  ctx.on('agent/request', async ({ agent }, next) => {
    const config = await next()
    if (agent?.session) pendingSessions.add(agent.session)
    return config
  })
  return observeRequests(ctx, ({ sessionId, purpose, body }) => {
    try {
      /** @type {Session | undefined} */
      const session = purpose ? undefined : ctx.get('sessions')?.get(sessionId)
      const header = session?.requestHeader?.()
      // A plugin's side request may have the session's id and no purpose, but it lacks the agent's tools.
      if (
        !session ||
        (header?.tools?.length && splitBody(body).tools.length === 0) ||
        !pendingSessions.delete(session)
      )
        return
      const { summarySeq, editEvent } = getHistory(session)
      client.getRecorder(session).auditor.auditRequest(() => ({
        body,
        history: [summarySeq],
        provider: header?.config.provider,
        plugins: listPlugins(ctx, editEvent),
        writeLine: (line) => showLine(ctx, session, line),
      }))
    } catch (error) {
      warnOnce(`cannot audit a request (${getErrorMessage(error)}).`)
    }
  })
}

/** @type {(ctx: Context, editEvent?: string) => {tools: string[], system: string[], message: string[]}} */
function listPlugins(ctx, editEvent) {
  const plugins = [...(ctx.registry?.values() ?? [])]
    .flatMap(({ fibers }) => [...fibers])
    .filter(({ entry }) => entry && entry !== ctx.fiber.entry && !STOCK_MODULE.test(entry.options.name))
    .map((fiber) => ({ id: fiber.entry?.options.id ?? '', labels: listLabels(fiber.getEffects()) }))
  const listIds = (/** @type {string[]} */ effects) => [
    ...new Set(
      plugins.filter(({ labels }) => effects.some((label) => labels.includes(label))).map(({ id }) => id),
    ),
  ]
  return {
    tools: listIds(TOOL_EFFECTS),
    system: listIds(SYSTEM_EFFECTS),
    message: listIds([editEvent ? `ctx.on("${editEvent}")` : STREAM_HOOK]),
  }
}

/** @type {(effects: Effect[]) => string[]} */
function listLabels(effects) {
  return effects.flatMap(({ label, children = [] }) => [label, ...listLabels(children)])
}

/**
 * The web interface shows a command's result as a card. Its events are not on the surface, so no request has them.
 * @type {(ctx: Context, session: Session, line: string) => void}
 */
function showLine(ctx, session, line) {
  console.error(line)
  if (!ctx.get('sessionController')) return
  const commandId = `cachesafe-${crypto.randomUUID()}`
  session.append('command/run', { commandId, name: 'cachesafe', source: { kind: 'user' } })
  // The card clips its text, and can be expanded only if that has a newline.
  session.append('command/done', { commandId, kind: 'success', text: `${line.replace('cachesafe: ', '')}\n` })
}

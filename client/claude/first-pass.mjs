// Forwards each result to the daemon before it enters the log.

import { MAX_ASSISTANT_CHARS } from '../dsh/shared/client.mjs'
import { countCodePoints, getText, insertLine } from '../dsh/shared/content.mjs'
import { warnOnce } from '../dsh/shared/log.mjs'
import { restoreFullOutput } from './full-output.mjs'
import { hasOtherHooks, toBlocks } from './harness.mjs'
import { listPermittedTools } from './permissions.mjs'

/**
 * @import { Next, Plugin } from './harness.mjs'
 * @import { PendingCall, Session } from './session.mjs'
 * @import { Result } from '../dsh/shared/wire.mjs'
 */

/** Each block of a reply is a message. */
const RECENT_MESSAGE_COUNT = 16
/** The ratio of the dialect's `read_bytes` to Read's default token limit. */
const READ_BYTES_PER_TOKEN = 1.25

/**
 * Handles `session.append` for a row of results. With other mods loaded, a first `next` returns the row as they
 * have filtered it, in any load order, and a second one replaces that row. Claude Code does not document that
 * replacement, so `Session` verifies each one in the log.
 * @type {(plugin: Plugin, session: Session, event: any, next: Next) => Promise<unknown>}
 */
export async function appendResults(plugin, session, event, next) {
  const filteredRow = plugin.isAlone ? undefined : await next(event)
  const isShared = filteredRow !== undefined && hasOtherHooks(next)
  const content = [...toBlocks((filteredRow ?? event).message.content)]
  let isChanged = false
  for (const [index, block] of /** @type {any[]} */ (content).entries()) {
    const call = block.type === 'tool_result' && session.pendingCalls.get(block.tool_use_id)
    if (!call) continue
    session.pendingCalls.delete(block.tool_use_id)
    session.expectedText = block.tool_use_id
    call.mayBeFiltered ||= isShared || session.hasRequestFilter === true
    content[index] = await submitResult(plugin, session, call, block)
    if (content[index] === block) continue
    isChanged = true
    if (filteredRow) session.replacedSizes.set(block.tool_use_id, countCodePoints(toBlocks(block.content)))
  }
  if (isChanged) return next({ ...event, message: { ...event.message, content } })
  return filteredRow ?? next(event)
}

/**
 * A compaction keeps the latest results, which have not been sent. A repeat among them has lost its source, so
 * its full text replaces it. Claude Code builds a message that has no `handle` from its fields.
 * @type {(session: Session, compaction: {messages: any[]}) => object}
 */
export function restoreOrphanedRepeats(session, compaction) {
  const { context } = session.recorder
  const repeats = context.takeOrphanedRepeats(() => compaction.messages, session.answeredStep)
  const texts = new Map(repeats.map(({ callId, original }) => [callId, getText(original)]))
  const messages = compaction.messages.map((message) => {
    /** @type {Array<{tool_use_id: string, text: string}>} */
    const results = message.toolResults ?? []
    if (!results.some(({ tool_use_id: id }) => texts.has(id))) return message
    const toolResults = results.map((result) => ({
      ...result,
      text: texts.get(result.tool_use_id) ?? result.text,
    }))
    return { role: message.role, text: message.text, toolUses: [], toolResults }
  })
  return texts.size > 0 ? { ...compaction, messages } : compaction
}

/** @type {(plugin: Plugin, session: Session, call: PendingCall, block: any) => Promise<any>} */
async function submitResult(plugin, session, call, block) {
  const stockContent = toBlocks(block.content)
  const fullContent = await restoreFullOutput(plugin, session, call, stockContent)
  const admission = plugin.client.submitResult(
    session,
    () => ({
      ...call.source,
      time: Date.now(),
      content: fullContent ?? stockContent,
      stock_chars: countCodePoints(stockContent),
      is_error: block.is_error === true,
    }),
    (result, { originals }) => describeLargeResult(plugin, session, result, originals),
  )
  // Before the first cut, the daemon only records a small result, so the step need not wait for it.
  const maxSmallChars = plugin.client.stub.serverInfo?.detail_chars ?? 0
  if (!session.mayHaveCuts && getText(fullContent ?? stockContent).length <= maxSmallChars) return block
  const { content, warning } = await admission
  if (!(content || warning)) return block
  session.mayHaveCuts = true
  const blocks = insertLine(content ?? stockContent, warning)
  return { ...block, content: typeof block.content === 'string' ? getText(blocks) : blocks }
}

/** @type {(plugin: Plugin, session: Session, result: Result, originals: string) => Promise<object>} */
async function describeLargeResult(plugin, session, result, originals) {
  if (session.hasRequestFilter) {
    warnOnce('another mod may filter secrets from each request, so results are sent uncut.')
    return { tools: [] }
  }
  if (!plugin.canReplaceRows) return { tools: [] }
  const { host, home } = plugin
  // The events have the latest usage, and any summary, after which the daemon counts no earlier line as seen.
  await Promise.all([session.loadRequest(), session.syncEvents()])
  const toolNames = (session.request.tools ?? []).map((/** @type {any} */ { name }) => name)
  const [tools, assistantText, context, read, [readTokens, shellChars]] = await Promise.all([
    listPermittedTools(plugin, toolNames, originals),
    getAssistantText(session),
    getContextUsage(plugin, session),
    result.tool === 'Read' && describeRead(plugin, result),
    host.getOutputLimits(),
  ])
  return {
    ...read,
    tools,
    context,
    user_text: session.userText,
    assistant_text: assistantText,
    limits: {
      read_bytes: scaleLimit(readTokens, READ_BYTES_PER_TOKEN, 25_000),
      shell_bytes: scaleLimit(shellChars, 0.96, 30_000),
    },
    skill_directories: [
      `${home}/skills`,
      `${home}/plugins`,
      `${session.transcript.origin.project}/.claude/skills`,
    ],
  }
}

/** @type {(value: unknown, factor: number, defaultValue: number) => number | undefined} only a lowered limit */
function scaleLimit(value, factor, defaultValue) {
  return Number(value) > 0 && Number(value) < defaultValue ? Math.ceil(Number(value) * factor) : undefined
}

/**
 * The notice reads the original, not the file, if a filter changed the lines or if another read needs permission.
 * @type {(plugin: Plugin, result: Result) => Promise<object>}
 */
async function describeRead({ host }, { arguments: { file_path: path }, content, cwd }) {
  const [fileText, { decision }] = await Promise.all([
    host.readFile(path.startsWith('/') ? path : `${cwd}/${path}`).catch(() => ''),
    host.checkPermission('Read', { file_path: path }),
  ])
  const lines = Array.from(getText(content).matchAll(/(?<=^|\n)\d+\t([^\n]*)/g), ([, line]) => line)
  const fileLines = fileText.replace(/^\uFEFF/, '').split(/\r?\n/)
  const start = Math.max(Number.parseInt(getText(content), 10) - 1, 0)
  const isUnchanged = lines.every((line, index) => line === fileLines[start + index])
  const filtered = decision !== 'allow' || !isUnchanged
  return { filtered, file_lines: filtered ? undefined : fileLines.length - (fileLines.at(-1) ? 0 : 1) }
}

/** @type {(session: Session) => Promise<string>} */
async function getAssistantText(session) {
  const messages = await session.listMessages({ last: RECENT_MESSAGE_COUNT })
  const texts = messages.map(({ role, text }) => (role === 'assistant' ? text : ''))
  return texts.filter(Boolean).join('\n').slice(-MAX_ASSISTANT_CHARS)
}

/** @type {(plugin: Plugin, session: Session) => Promise<object>} */
async function getContextUsage({ host, compactionSettings }, { agentId, usedTokens }) {
  const [agents, model, usage] = await Promise.all([
    agentId ? host.listAgents() : [],
    host.getModel(),
    host.getUsage(),
  ])
  const mainWindow = usage.context.window
  const window = agents.find((/** @type {any} */ { id }) => id === agentId)?.contextWindowSize ?? mainWindow
  // Only the breakdown has the user's threshold. It is slow, and describes the main agent even inside a subagent.
  if (window === mainWindow && !compactionSettings.has(model)) {
    const { context } = await host.getUsage({ breakdown: 'summary' })
    const { autoCompactThreshold, isAutoCompactEnabled } = context.breakdown ?? {}
    compactionSettings.set(model, { autoCompactThreshold, isAutoCompactEnabled })
  }
  const settings = window === mainWindow ? compactionSettings.get(model) : undefined
  return { window, used_tokens: usedTokens, settings }
}

// Forwards each tool call to the daemon before it runs, and its result before that enters the log.

import { dirname } from 'node:path'
import { countCodePoints, getText, insertLine } from '../dsh/shared/content.mjs'
import { visitStrings } from '../dsh/shared/context-tracker.mjs'
import { warnOnce } from '../dsh/shared/log.mjs'
import { findLatestReply, getRecentText } from './history.mjs'
import { joinTextBlocks, restoreFullOutput } from './truncation.mjs'

/**
 * @import { Api, Context, ResultMessage, SessionManager } from './harness.mjs'
 * @import { FilteredResult } from './hook-order.mjs'
 * @import { Result } from '../dsh/shared/wire.mjs'
 * @typedef {import('../dsh/shared/client.mjs').Client<SessionManager>} Client
 */

/** @type {(client: Client, ctx: Context, event: any) => Promise<string | undefined>} returns the refusal */
export function checkCall(
  client,
  { sessionManager, cwd },
  { toolName, toolCallId, parentToolCallId, input },
) {
  return client.checkCall(sessionManager, () => {
    const reply = findLatestReply(sessionManager)
    const program = parentToolCallId && findCall(reply, parentToolCallId)
    return { tool: toolName, arguments: input, call_id: toolCallId, cwd, step: reply.timestamp, program }
  })
}

/** @type {(pi: Api, client: Client, ctx: Context, event: FilteredResult) => Promise<ResultMessage>} */
export async function submitResult(pi, client, ctx, event) {
  const [{ message }, reply] = [event, findLatestReply(ctx.sessionManager)]
  const innerCalls = (message.nestedCalls?.calls ?? []).filter(({ status }) => status === 'ok')
  const { content, warning } = await client.submitResult(
    ctx.sessionManager,
    () => ({
      ...findCall(reply, message.toolCallId),
      inner_calls: innerCalls.map((call) => ({ tool: call.name, arguments: call.arguments ?? null })),
      call_id: message.toolCallId,
      cwd: ctx.cwd,
      step: reply.timestamp,
      time: Date.now(),
      content: joinTextBlocks(message.content),
      is_error: message.isError === true,
    }),
    async (result) => ({
      ...getRecentText(ctx.sessionManager),
      tools: listLocalTools(pi),
      stock_chars: countCodePoints(result.content),
      skill_directories: pi
        .getCommands()
        .flatMap(({ source, sourceInfo }) => (source === 'skill' ? dirname(sourceInfo.path) : [])),
      context: getContextUsage(pi, ctx, reply.usage),
      // The stock cut has no notice, so cutting the full output would lose pi's own reference to it.
      ...(await selectContent(event, result, client.config.cut !== 'stock')),
    }),
  )
  return { ...message, content: insertLine(content ?? message.content, warning) }
}

/** @type {(client: Client, ctx: Context, event: {payload: unknown}) => void} restores repeats with no source */
export function trackRequest(client, { sessionManager: session }, { payload }) {
  const [{ context }, step] = [client.getRecorder(session), findLatestReply(session)?.timestamp]
  context.request = payload
  for (const { callId, texts, original } of context.takeOrphanedRepeats(() => payload, step)) {
    const entry = session.getBranch().findLast(({ message }) => message?.toolCallId === callId)
    if (entry) session.appendContextEdit(entry.id, { content: original })
    visitStrings(payload, (text, parent, key) => {
      if (text === texts?.[0]) parent[key] = getText(original)
    })
  }
}

/**
 * Returns the text to cut: what every filter passes of the full output, or else of the part that pi kept. If a
 * filter changed that part, its intent for the rest is unknown, so the full output is not used.
 * @type {(event: FilteredResult, result: Result, mayRestore: boolean) => Promise<object>}
 */
async function selectContent({ message, unfilteredText, filterResult, filterRequest }, result, mayRestore) {
  const passed = await filterRequest(result.content)
  if (!passed) return { tools: [] }
  const filtered = getText(message.content) !== unfilteredText || getText(passed) !== getText(result.content)
  const full = mayRestore && !filtered && (await restoreFullOutput(message))
  const passedFull = full && (await filterRequest(joinTextBlocks(await filterResult(full, result.arguments))))
  return { content: joinTextBlocks(passedFull || passed), filtered }
}

/** @type {(reply: any, id: string) => import('../dsh/shared/wire.mjs').Call} */
function findCall(reply, id) {
  const block = reply.content.find((/** @type {any} */ block) => block.type === 'toolCall' && block.id === id)
  return { tool: block?.name || 'unknown', arguments: block?.arguments ?? null }
}

/**
 * `usage` is all 0 if it is unknown.
 * @type {(pi: Api, ctx: Context, usage: Record<string, number>) => object}
 */
function getContextUsage(pi, ctx, { input, output, cacheRead, cacheWrite }) {
  const estimate = ctx.getContextUsage()
  return {
    window: estimate?.contextWindow,
    used_tokens: input + output + cacheRead + cacheWrite || estimate?.tokens,
    provider: ctx.model?.provider,
    model: ctx.model?.id,
    settings: pi.getSettings().compaction,
  }
}

/** @param {Api} pi whose tools an extension may replace to run them on a machine that has no originals */
function listLocalTools(pi) {
  const activeNames = pi.getActiveTools()
  const isHidden = activeNames.includes('codemode') && pi.getSettings().codemode?.mode === 'only'
  const builtins = isHidden
    ? []
    : pi.getAllTools().filter(({ sourceInfo }) => sourceInfo.source === 'builtin')
  const names = builtins.map(({ name }) => name).filter((name) => activeNames.includes(name))
  if (!names.includes('read') && !names.includes('bash')) {
    warnOnce("the model can call neither pi's own `read` nor its `bash`, so results are sent uncut.")
  }
  return names
}

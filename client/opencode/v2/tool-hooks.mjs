// Forwards each tool call to the daemon before it runs, and its result before that enters the log.
//
// A call inside an `execute` program has the id of that program's call.

import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { countCodePoints, getText, insertLine } from '../../dsh/shared/content.mjs'
import { readLimitedFile } from '../../dsh/shared/full-output.mjs'
import { NODE_RUNTIME } from '../../dsh/shared/node.mjs'
import { getShellLimits } from '../common/plugin.mjs'
import { getContent, joinTextBlocks } from './harness.mjs'
import { listPermittedTools } from './permissions.mjs'
import { restoreFullOutput, truncateToHead } from './truncation.mjs'

/**
 * @import { Block } from '../../dsh/shared/wire.mjs'
 * @import { Plugin, ToolEvent, ToolResult } from './harness.mjs'
 * @import { Session } from './session.mjs'
 * @typedef {ToolEvent & {result?: ToolResult, error?: {message: string}}} ResultEvent
 */

const READ_LINE_CHARS = 2000

/** @type {(plugin: Plugin, session: Session, event: ToolEvent) => Promise<string | undefined>} the refusal */
export function checkCall({ client }, session, event) {
  // A notice from before an upgrade says `filePath`, which OpenCode has removed as an unknown argument.
  const path = event.tool === 'read' && !event.input?.path && session.findLoggedInput(event)?.filePath
  if (path) event.input = { ...event.input, path }
  const { id, tool, input } = event
  const program = session.programs.get(id)?.call
  if (tool === 'execute')
    session.programs.set(id, { call: { tool, arguments: input ?? null }, innerCalls: [] })
  return client.checkCall(session, () => ({ ...session.describeCall(event), program }))
}

/** @type {(plugin: Plugin, session: Session, event: ResultEvent) => Promise<void>} replaces `event.result` */
export async function submitResult(plugin, session, event) {
  const { id, tool, input, result, error } = event
  const program = session.programs.get(id)
  if (tool === 'execute') session.programs.delete(id)
  else program?.innerCalls.push({ tool, arguments: input ?? null })
  // The scripts of goals and schedules make calls with ids of this form, and no outer call.
  const nested = program ? tool !== 'execute' : id.startsWith(`call_${event.messageID}_`)
  const content = result ? getContent(result) : joinTextBlocks(error?.message ?? '')
  const limits = result?.metadata?.truncated === undefined ? (plugin.settings.tool_output ?? {}) : undefined
  // A program gets the unchanged value, and an error is never replaced.
  const isReplaceable = result !== undefined && !nested
  const time = Date.now()
  const admission = await plugin.client.submitResult(
    session,
    () => ({
      ...session.describeCall(event),
      time,
      content,
      nested,
      is_error: !result,
      inner_calls: nested ? undefined : program?.innerCalls,
      // With no `cwd`, the daemon keeps any warning for a later result.
      ...(!isReplaceable && { cwd: undefined }),
    }),
    async (_, { originals }) => ({
      stock_chars: countCodePoints(limits ? truncateToHead(content, limits) : content),
      ...(isReplaceable && mayCutResult(plugin, session, content)
        ? await describeLargeResult(plugin, session, event, content, originals)
        : { tools: [] }),
    }),
  )
  const { content: cut, warning } = admission
  if (!isReplaceable || !(cut || warning)) return
  if (cut) {
    const texts = { cutText: getText(cut), text: getText(content) }
    const loggedCut = {
      replyId: event.messageID,
      callId: id,
      ...texts,
      limits,
      details: admission.cut && { original: admission.cut.original, is_shared: admission.cut.is_shared },
    }
    await session.cuts.addCut(loggedCut, !plugin.hookOrder.isAlone)
  }
  // OpenCode truncates a result unless `truncated` is set.
  const metadata = cut ? { truncated: false, ...result.metadata } : result.metadata
  event.result = { ...result, content: insertLine(cut ?? content, warning), ...(metadata && { metadata }) }
}

/** @type {(plugin: Plugin, session: Session, content: Block[]) => boolean} whether each request filter would get all of `content` */
function mayCutResult({ hookOrder, filteredProviders }, { request }, content) {
  if (!request?.isWatched || filteredProviders.has(request.event.model.providerID)) return false
  return hookOrder.isAlone || content.filter(({ type }) => type === 'text').length === 1
}

/** @type {(plugin: Plugin, session: Session, event: ResultEvent, content: Block[], originals: string) => Promise<object>} */
async function describeLargeResult(plugin, session, event, content, originals) {
  const [{ host, client, hookOrder, settings }, { tool, input, result }] = [plugin, event]
  const { usedTokens, ...context } = await session.describeContext()
  // Filters see only the part that the shell kept. The stock cut would lose OpenCode's reference to the rest.
  const mayRestore =
    tool === 'shell' && result?.metadata?.truncated && hookOrder.isAlone && client.config.cut !== 'stock'
  const fullOutput = mayRestore && (await restoreFullOutput(getText(content)))
  const path = tool === 'read' && resolve(host.location.directory, input.path.replace(/^~(?=\/|$)/, homedir))
  const filtered = Boolean(path && !hookOrder.isAlone && (await isFilteredRead(path, getText(content))))
  const { tools = {}, model } = session.request?.event ?? {}
  /** @type {any[]} */
  const models = await plugin.listModels()
  const limit = models.find(
    ({ id, providerID }) => id === model?.id && providerID === model?.providerID,
  )?.limit
  return {
    ...context,
    ...(fullOutput && { content: joinTextBlocks(fullOutput) }),
    filtered,
    tools: await listPermittedTools(
      plugin,
      event,
      Object.keys(tools),
      originals,
      path && !filtered ? [path] : [],
    ),
    limits: getShellLimits(settings),
    context: {
      window: limit?.context,
      max_input_tokens: limit?.input,
      used_tokens: usedTokens,
      settings: settings.compaction,
    },
  }
}

/** @type {(path: string, text: string) => Promise<boolean>} whether the read's `text` differs from the file */
async function isFilteredRead(path, text) {
  const [header, ...numberedLines] = text.split('\n')
  const [, firstLine, lastLine] = (/, lines (\d+)-(\d+)$/.exec(header) ?? []).map(Number)
  const fileLines = (await readLimitedFile(NODE_RUNTIME, path))?.split(/\r?\n/).slice(firstLine - 1, lastLine)
  if (!fileLines?.length) return true
  return fileLines.some((line, index) => {
    const expected = `${firstLine + index}: ${line.slice(0, READ_LINE_CHARS)}`
    const actual = numberedLines[index]?.replace(/\r$/, '')
    return line.length > READ_LINE_CHARS ? !actual?.startsWith(expected) : actual !== expected
  })
}

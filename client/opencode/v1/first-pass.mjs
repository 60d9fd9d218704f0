// Forwards each result to the daemon just before the first request that carries it.
//
// By then every plugin's `tool.execute.after` filter has run, whatever the load order. A cut is stored in place
// of the result before it is sent, so that later requests and a resume carry the same bytes.

import { countCodePoints, getText } from '../../dsh/shared/content.mjs'
import { warnOnce } from '../../dsh/shared/log.mjs'
import { catchErrors, deleteOriginal, getShellLimits } from '../common/plugin.mjs'
import { appendReplyText, joinPartTexts, sumTokens } from '../common/session-log.mjs'
import { listResults, storePart } from './harness.mjs'
import { listPermittedTools } from './permissions.mjs'
import { appendExitStatus, restoreFullOutput } from './truncation.mjs'

/**
 * @import { Info, Message, Plugin, ToolPart } from './harness.mjs'
 * @import { Session } from './session.mjs'
 * @import { CutDetails } from '../../dsh/shared/wire.mjs'
 * @typedef {{part: ToolPart, loggedPart: ToolPart, cut?: CutDetails}} CutPart `loggedPart` is uncut
 */

/** @type {(plugin: Plugin, session: Session, output: {messages: Message[]}) => Promise<void>} */
export async function submitNewResults(plugin, session, output) {
  // Any earlier reply was followed by a request. A summary request may leave the latest one out.
  const { messages } = output
  const reply = messages.findLast(({ info }) => info.role === 'assistant')
  /** @type {CutPart[]} */
  const cutParts = []
  const { context } = plugin.client.getRecorder(session)
  // OpenCode may omit a failed reply, and truncates each result in a summary request.
  const earlierMessages = messages.filter((message) => message !== reply && !message.info.error)
  context.request = session.isSummarizing ? [] : earlierMessages.flatMap(listResults).map(listSentValues)
  for (const part of reply ? listResults(reply) : []) {
    const [loggedPart, text] = [session.unsentParts.get(part.callID), part.state.error ?? part.state.output]
    const isError = part.state.status === 'error'
    if (!(session.unsentParts.delete(part.callID) || isError) || !reply) continue
    // Another plugin changes it, or may, for this request alone. A stored cut would bypass that plugin.
    const mayCut = text === loggedPart?.state.output && !plugin.hasLaterTransform
    const call = {
      ...session.describeCall(part.callID, part.tool, part.state.input),
      time: part.state.time.end,
      // An error is never replaced. With no `cwd`, the daemon keeps any warning for a later result.
      ...(isError && { is_error: true, cwd: undefined }),
    }
    const admission = await plugin.client.submitResult(
      session,
      () => ({ ...call, content: [{ type: 'text', text }] }),
      async (_, { originals }) =>
        mayCut
          ? describeLargeResult(plugin, session, { part, reply: reply.info, messages }, originals)
          : { tools: [] },
    )
    const { content, warning } = admission
    if (!loggedPart || !(content || warning)) continue
    /** @type {(state: ToolPart['state']) => ToolPart['state']} */
    const updateState = (state) => ({
      ...state,
      output: (warning ? `${warning}\n` : '') + (content ? getText(content) : state.output),
    })
    // If this throws, the result is sent as the log has it.
    await storePart(plugin.host, { ...loggedPart, state: updateState(loggedPart.state) })
    part.state = updateState(part.state)
    if (content) cutParts.push({ part, loggedPart, cut: admission.cut })
  }
  context.request = undefined
  detectLaterTransform(plugin, session, output, cutParts)
}

/** @param {ToolPart} part whose result the daemon may have received with an exit status */
function listSentValues(part) {
  const { input, output, error, time } = part.state
  return time?.compacted ? [input] : [input, output, error, appendExitStatus(output, part)]
}

/**
 * A later plugin's filter would receive only the cut. Once one is detected, it gets uncut results, from now on.
 * @type {(plugin: Plugin, session: Session, output: {messages: Message[]}, cutParts: CutPart[]) => void}
 */
function detectLaterTransform(plugin, session, output, cutParts) {
  session.editWatch.watchProperty(output, 'messages', () => {
    plugin.hasLaterTransform = true
    warnOnce(
      'a plugin that loads after cachesafe transforms each request, and may be a secret filter, so results are sent' +
        ' uncut. To have them cut, list that plugin under `plugin` in opencode.json, which loads first.',
    )
    for (const { part, loggedPart, cut } of cutParts) {
      part.state = structuredClone(loggedPart.state)
      catchErrors(async () => {
        await storePart(plugin.host, loggedPart)
        deleteOriginal(cut)
      })()
    }
  })
}

/**
 * @param {Plugin} plugin
 * @param {Session} session
 * @param {{part: ToolPart, reply: Info, messages: Message[]}} result
 * @param {string} originals the directory
 */
async function describeLargeResult(plugin, session, { part, reply, messages }, originals) {
  const [{ settings }, { output, metadata, input }] = [plugin, part.state]
  // Filters see only the part that OpenCode kept. The stock cut would lose OpenCode's reference to the rest.
  const fullOutput = plugin.isAlone && plugin.client.config.cut !== 'stock' && (await restoreFullOutput(part))
  const filtered = part.tool === 'read' && isFilteredRead(part)
  const ownFiles = part.tool === 'read' && !filtered ? [String(input.filePath)] : []
  const [limit, { tokens }] = [session.modelLimits.get(`${reply.providerID}/${reply.modelID}`), reply]
  return {
    ...getRecentText(messages),
    content: [{ type: 'text', text: appendExitStatus(fullOutput || output, part) }],
    stock_chars: countCodePoints([{ type: 'text', text: output }]),
    filtered,
    tools: await listPermittedTools(plugin, messages, originals, ownFiles),
    limits: getShellLimits(settings),
    // The first read in a directory also carries that directory's instructions.
    skill_file: metadata?.loaded?.length > 0,
    skill_directories: messages
      .flatMap(listResults)
      .flatMap(({ tool, state }) => (tool === 'skill' && state.metadata?.dir) || []),
    context: {
      window: limit?.context,
      max_input_tokens: limit?.input,
      max_output_tokens: limit?.output,
      used_tokens: tokens && sumTokens(tokens),
      settings: settings.compaction,
    },
  }
}

/** @param {ToolPart} part a read, whose output is compared with the lines that OpenCode keeps for display */
function isFilteredRead({ state: { output, metadata } }) {
  if (metadata?.display?.type !== 'file') return false
  const { text, lineStart, lineEnd } = metadata.display
  const lines = String(text)
    .split('\n')
    .map((line, index) => `${lineStart + index}: ${line}\n`)
  // A thorough filter changes the display lines too.
  return lineStart + lines.length - 1 !== lineEnd || !output.includes(lines.join(''))
}

/** @param {Message[]} messages */
function getRecentText(messages) {
  let [userText, assistantText] = ['', '']
  for (const { info, parts } of messages) {
    if (info.role === 'user') userText = joinPartTexts(parts, 'text') || userText
    else assistantText = appendReplyText(assistantText, parts)
  }
  return { user_text: userText, assistant_text: assistantText }
}

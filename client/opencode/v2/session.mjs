// The plugin's state for one session.

import { setTimeout } from 'node:timers/promises'
import { countCodePoints } from '../../dsh/shared/content.mjs'
import { appendReplyText, convertUsage, SessionLog, sumTokens } from '../common/session-log.mjs'
import { joinTextBlocks } from './harness.mjs'
import { LoggedCuts } from './logged-cuts.mjs'

/**
 * @import { Call, Source } from '../../dsh/shared/wire.mjs'
 * @import { EditWatch } from '../common/edit-watch.mjs'
 * @import { RequestEvent, ToolEvent } from './harness.mjs'
 */

const CHARS_PER_TOKEN = 4
const TEXT_TIMEOUT_MS = 100

export class Session extends SessionLog {
  /**
   * The latest step's request. With `isWatched`, no other plugin's hook on it was unobserved.
   * @type {{event: RequestEvent, history: string[], editWatch: EditWatch, isWatched: boolean} | undefined}
   */
  request
  /** No request that the provider accepted has carried the results of this stored reply. */
  latestReplyId = ''
  /** The latest stored message marks the end of a turn. */
  isIdle = false
  /** Equal for the calls of one reply. */
  step = 0
  /** By call id, the running `execute` calls. @type {Map<string, {call: Call, innerCalls: Call[]}>} */
  programs = new Map()

  #database
  #isRemote
  #lastSeq = -1
  /** The id of the reply that made the latest call. */
  #replyId = ''
  #userText = ''
  #assistantText = ''
  /** @type {Set<string>} */
  #skillDirectories = new Set()
  /** The provider's latest count, plus an estimate for later text. Undefined after a summary. @type {number | undefined} */
  #usedTokens

  /**
   * @param {string} id
   * @param {any} host
   * @param {import('./database.mjs').Database} database
   */
  constructor(id, { location, storage }, database) {
    super(id, location.directory)
    this.parent = database.findForkParent(id)
    this.cuts = new LoggedCuts(storage, id, this.parent)
    this.#database = database
    this.#isRemote = location.workspaceID !== undefined
  }

  /**
   * A result has the size that is sent, so that the daemon counts no saving for a revoked cut.
   * @override
   * @param {number} seq
   */
  getEvent(seq) {
    const event = super.getEvent(seq)
    const countChars = (/** @type {string} */ text) => countCodePoints(joinTextBlocks(text))
    const cut = this.cuts
      .listCuts(event.call_id)
      .find(({ isRevoked, cutText }) => isRevoked && countChars(cutText) === event.chars)
    return cut ? { ...event, chars: countChars(cut.text) } : event
  }

  /** @type {(event: ToolEvent) => Source} */
  describeCall({ id, messageID, tool, input }) {
    if (messageID !== this.#replyId) {
      this.#replyId = messageID
      this.step = Math.max(Date.now(), this.step + 1)
    }
    const location = this.#isRemote ? { remote: true } : { cwd: this.origin.project }
    return { harness_version: 2, call_id: id, tool, arguments: input ?? null, step: this.step, ...location }
  }

  /** @type {(event: ToolEvent) => any} the arguments as the model wrote them */
  findLoggedInput({ id, messageID }) {
    const parts = this.#database.findMessage(messageID)?.content
    return parts?.find((/** @type {any} */ part) => part.id === id)?.state?.input
  }

  /** Returns the focus, the skills and the tokens in use, including the reply whose calls are running. */
  async describeContext() {
    const parts = await this.#fetchReplyParts()
    const requestTokens = this.#usedTokens ?? estimateTokens(this.request?.event)
    // A part gets its result when its call ends, and the daemon counts this step's results itself.
    const replyTokens = estimateTokens(parts.map((part) => part.text ?? part.state?.input))
    return {
      user_text: this.#userText,
      assistant_text: appendReplyText(this.#assistantText, parts),
      skill_directories: [...this.#skillDirectories],
      usedTokens: Math.round(requestTokens + replyTokens),
    }
  }

  /** A text part is empty until it ends, which in the chat completions API is just after the calls start. */
  async #fetchReplyParts() {
    const deadline = Date.now() + TEXT_TIMEOUT_MS
    while (true) {
      const { time, content = [] } = this.#database.findMessage(this.#replyId) ?? {}
      const isPending =
        !time?.streamed && content.some((/** @type {any} */ { type, text }) => type === 'text' && !text)
      if (!isPending || Date.now() > deadline) return /** @type {any[]} */ (content)
      await setTimeout(1)
    }
  }

  /** Adds the messages that OpenCode has stored since the last call. */
  loadMessages() {
    const messages = this.#database.listMessages(this.origin.session, this.#lastSeq)
    // An incomplete last message is in progress. An earlier one was interrupted.
    const last = messages.at(-1)
    if (last?.type === 'assistant' ? !last.time.completed : last?.status === 'running') messages.pop()
    if (last) this.isIdle = last.type === 'idle'
    for (const message of messages) {
      this.#lastSeq = message.seq
      if (message.type === 'assistant') this.#addReply(message)
      else if (message.type === 'compaction') this.#addSummary(message)
      else if (this.#usedTokens) this.#usedTokens += estimateTokens(message.text)
      if (message.type !== 'user') continue
      this.addEvent(message.id, { type: 'user', time: message.time.created })
      this.#userText = message.text || this.#userText
    }
  }

  /** @param {any} message */
  #addSummary({ id, status, time, tokens, model }) {
    const type = status === 'completed' ? 'summary' : 'failed summary'
    this.addEvent(id, { type, time: time.created, usage: convertUsage(tokens, model?.providerID) })
    this.#usedTokens = undefined
  }

  /** @param {any} message */
  #addReply({ id, time, tokens, model, content: parts, error }) {
    const usage = convertUsage(tokens, model.providerID)
    this.addEvent(id, { type: 'assistant', time: time.streamed ?? time.completed ?? time.created, usage })
    if (!error || parts.length > 0) this.latestReplyId = id
    this.#assistantText = appendReplyText(this.#assistantText, parts)
    this.#usedTokens = (tokens && sumTokens(tokens)) || undefined
    for (const [index, { id: callId, name, state, time: callTime }] of parts.entries()) {
      if (state?.status !== 'completed' && state?.status !== 'error') continue
      const chars = countCodePoints(joinTextBlocks(state.error?.message ?? state.content))
      this.addEvent(`${id}/${index}`, { type: 'tool', time: callTime?.completed, call_id: callId, chars })
      if (this.#usedTokens) this.#usedTokens += chars / CHARS_PER_TOKEN
      // Version 1 called it `dir`.
      const directory = name === 'skill' && (state.metadata?.directory ?? state.metadata?.dir)
      if (directory) this.#skillDirectories.add(directory)
    }
  }
}

/** @param {unknown} value */
function estimateTokens(value) {
  return (JSON.stringify(value)?.length ?? 0) / CHARS_PER_TOKEN
}

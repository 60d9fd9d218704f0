// An index of a session's log. It reads each event once, and is rebuilt after a resume, a fork or a reload.

import { getBlocks, getEvent } from './harness.mjs'
import { MAX_ASSISTANT_CHARS } from './shared/client.mjs'
import { getText, parseArguments } from './shared/content.mjs'
import { getErrorMessage, warnOnce } from './shared/log.mjs'

/**
 * @import { Session, SessionEvent } from './harness.mjs'
 * @import { Call } from './shared/wire.mjs'
 * @typedef {object} CallRecord
 * @property {Call & {call_id: string, cwd: string}} call
 * @property {Call[]} innerCalls that succeeded, if the call ran a program
 * @property {any} [meta] of a read: its lines and the file's length, before any filter
 * @property {boolean} [isValueReplaced] by a filter, which leaves no trace in the log
 */

/** @type {WeakMap<Session, History>} */
const histories = new WeakMap()

/** @param {Session} session whose events of an unknown shape are skipped */
export function getHistory(session) {
  const history = histories.get(session) ?? new History(session.header.cwd ?? process.cwd())
  histories.set(session, history)
  for (; history.eventCount < session.seq; history.eventCount++) {
    try {
      history.addEvent(getEvent(session, history.eventCount))
    } catch (error) {
      warnOnce(
        `cannot read some of this harness's events (${getErrorMessage(error)}). Run \`cachesafectl demo\`.`,
      )
    }
  }
  return history
}

class History {
  eventCount = 0
  /** The seq of the model's latest reply. */
  step = 0
  /** An upper bound on the context's tokens: the provider's latest count, plus the characters added since. */
  maxTokenCount = Infinity
  /** The seq of the latest summary. */
  summarySeq = -1
  /** The event whose listeners edited a message since the latest reply, if any did. @type {string | undefined} */
  editEvent
  #hasFailedAttempt = false
  userText = ''
  assistantText = ''
  /** By call id, the calls that have no result yet. @type {Map<string, CallRecord>} */
  runningCalls = new Map()
  /** By the seq of a result or of its replacement. @type {Map<number, CallRecord>} */
  finishedCalls = new Map()
  /** @type {Set<string>} */
  skillDirectories = new Set()

  /** @param {string} cwd */
  constructor(cwd) {
    this.cwd = cwd
  }

  /** @param {SessionEvent} event */
  addEvent(event) {
    const { type, data, surfaceOp } = event
    if (type === 'image/offload' || (surfaceOp?.op === 'replace' && type !== 'system/message'))
      this.editEvent = this.#hasFailedAttempt ? 'agent/request-error' : 'agent/pre-step'
    if (type.startsWith('step/') || type === 'assistant/attempt')
      this.#hasFailedAttempt = type === 'assistant/attempt'
    if (type === 'tool/result') this.#addResult(event)
    else if (type === 'assistant/message') this.#addReply(event)
    else if (type === 'compaction/summary') this.summarySeq = event.seq
    else if (type === 'working-directory/change') this.cwd = data.cwd ?? this.cwd
    else if (type === 'tool/call') {
      const call = { tool: data.name || 'unknown', arguments: parseArguments(data.arguments), cwd: this.cwd }
      this.runningCalls.set(data.callId, { call: { ...call, call_id: data.callId }, innerCalls: [] })
    } else if (type === 'tool/ptc-dispatch' && !data.isError) {
      this.runningCalls
        .get(data.rootCallId)
        ?.innerCalls.push({ tool: data.name, arguments: data.arguments ?? null })
      if (data.name === 'skill') this.#addSkill(getText(data.content))
    } else if (type === 'user/message') {
      this.maxTokenCount += getText(data.content).length
      if (data.source?.kind === 'user') this.userText = getText(data.content)
      else this.#addSkill(getText(data.content))
    }
  }

  /** @param {SessionEvent} event */
  #addReply({ seq, data: { message, usage } }) {
    const {
      inputTokens = Infinity,
      outputTokens = 0,
      cacheReadTokens = 0,
      cacheWriteTokens = 0,
    } = usage ?? {}
    this.step = seq
    this.editEvent = undefined
    this.maxTokenCount = inputTokens + outputTokens + cacheReadTokens + cacheWriteTokens
    const reasoning = message.content.findLast((/** @type {any} */ block) => block.type === 'reasoning')?.text
    const text = getText(message.content) || reasoning
    if (text) this.assistantText = `${this.assistantText}\n${text}`.slice(-MAX_ASSISTANT_CHARS)
  }

  /** @param {SessionEvent} event */
  #addResult({ seq, data: { message, meta }, surfaceOp }) {
    const [{ callId }, text] = [message.source, getText(getBlocks(message))]
    const unknownCall = {
      call: { tool: 'unknown', arguments: null, call_id: callId, cwd: this.cwd },
      innerCalls: [],
    }
    const record = this.finishedCalls.get(surfaceOp?.startSeq) ?? {
      ...(this.runningCalls.get(callId) ?? unknownCall),
      meta,
    }
    this.runningCalls.delete(callId)
    this.finishedCalls.set(seq, record)
    this.maxTokenCount += text.length
    if (record.call.tool === 'skill') this.#addSkill(text)
  }

  /** @param {string} text that may be a loaded skill */
  #addSkill(text) {
    const escaped = /^Base directory for this skill: (.+)$/m.exec(text)?.[1]
    if (escaped)
      this.skillDirectories.add(
        escaped.replaceAll('&lt;', '<').replaceAll('&gt;', '>').replaceAll('&amp;', '&'),
      )
  }
}

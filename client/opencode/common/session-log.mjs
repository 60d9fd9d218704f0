// A session's events, for the recorder. A message takes one seq, and each result in a reply takes one more.

import { BodyParser } from '../../dsh/shared/body-parser.mjs'
import { MAX_ASSISTANT_CHARS } from '../../dsh/shared/client.mjs'
import { LOG_PATH } from './plugin.mjs'

/**
 * @import { Event } from '../../dsh/shared/wire.mjs'
 * @typedef {{total?: number, input: number, output: number, reasoning: number,
 *   cache: {read: number, write: number}}} Tokens
 */

export class SessionLog {
  bodyParser = new BodyParser()
  /** @type {Event[]} */
  #events = []
  /** By the id of the message or the result. @type {Map<string, number>} */
  #seqs = new Map()

  /**
   * @param {string} id
   * @param {string} project the directory
   */
  constructor(id, project) {
    this.origin = { session: id, project, logs: LOG_PATH }
  }

  countEvents = () => this.#events.length
  getSeq = (/** @type {string} */ id) => this.#seqs.get(id)

  /** @param {number} seq */
  getEvent(seq) {
    return this.#events[seq]
  }

  /** @type {(id: string, event: Omit<Event, 'seq'>) => void} ignores an `id` that was added before */
  addEvent(id, event) {
    if (this.#seqs.has(id)) return
    this.#seqs.set(id, this.#events.length)
    this.#events.push({ ...event, seq: this.#events.length })
  }
}

/** @type {(tokens?: Tokens, provider?: string) => Event['usage']} */
export function convertUsage(tokens, provider) {
  return tokens && { uncached: tokens.input + tokens.cache.write, cached: tokens.cache.read, provider }
}

/** @type {(parts: Array<{type: string, text?: string, synthetic?: boolean}>, type: string) => string} */
export function joinPartTexts(parts, type) {
  // After a summary, version 1 adds a synthetic user message that says nothing about the task.
  return parts.flatMap((part) => (part.type === type && !part.synthetic && part.text) || []).join('\n')
}

/** @type {(earlierText: string, parts: Parameters<typeof joinPartTexts>[0]) => string} the model's part of the focus */
export function appendReplyText(earlierText, parts) {
  const text = joinPartTexts(parts, 'text') || joinPartTexts(parts, 'reasoning')
  return text ? `${earlierText}\n${text}`.slice(-MAX_ASSISTANT_CHARS) : earlierText
}

/** @param {Tokens} tokens of a request and its reply */
export function sumTokens({ total, input, output, reasoning, cache }) {
  return total || input + output + reasoning + cache.read + cache.write
}

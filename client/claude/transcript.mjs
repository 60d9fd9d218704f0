// Follows one agent's transcript file. It is the recorder's `SessionLog`, in which each reply, result and summary
// takes one seq. A hook that sees usage would be called for each streamed chunk; the file is read between steps.

import { countCodePoints, parseArguments } from '../dsh/shared/content.mjs'
import { listResults, toBlocks } from './harness.mjs'

/**
 * @import { Host, Message } from './harness.mjs'
 * @import { Event } from '../dsh/shared/wire.mjs'
 * @typedef {object} Reply
 * @property {number} seq
 * @property {string} model
 * @property {number} inputTime of the latest prompt, result or summary before it
 * @property {number} time
 * @property {string} branchId the first reply since the latest summary or rewind
 */

/** The most that `$.fs.read` returns. */
const CHUNK_BYTES = 4 * 1024 * 1024

export class Transcript {
  /** The input tokens of the latest reply. */
  tokenCount = 0
  /** The time of the latest reply or API error. */
  replyTime = 0
  /** Under `--no-session-persistence` nothing is logged, so cachesafe stores nothing either. */
  isLogged = false
  /** @type {(reply: Reply) => void} */
  onReply = () => {}
  /** @type {(event: Omit<Event, 'seq'>) => void} */
  onResult = () => {}

  #host
  #path
  #offset = 0
  #partialLine = ''
  #decoder = new TextDecoder()
  #queue = Promise.resolve()
  /** @type {Event[]} */
  #events = []
  /** Claude Code may log an entry again. */
  #entryIds = new Set()
  /** The ids of the latest reply's entries and of their descendants. */
  #descendantIds = new Set()
  /** The results from `addInheritedResults`, which the file may repeat. */
  #inheritedCallIds = new Set()
  #reply = { id: '', hasUsage: false }
  #branchId = ''
  #inputTime = 0

  /**
   * @param {Host} host
   * @param {string} path
   * @param {import('../dsh/shared/recorder.mjs').SessionLog['origin']} origin
   */
  constructor(host, path, origin) {
    this.#host = host
    this.#path = path
    this.origin = origin
  }

  countEvents = () => (this.isLogged ? this.#events.length : 0)
  getEvent = (/** @type {number} */ seq) => this.#events[seq]

  /** Never rejects: the file may not exist yet. */
  readNewEntries() {
    this.#queue = this.#queue.then(() => this.#readToEnd()).catch(() => {})
    return this.#queue
  }

  /** @param {() => Promise<Message[]>} listMessages of a fork, whose file may lack its parent's results */
  async addInheritedResults(listMessages) {
    if (this.#events.length > 0) return
    for (const message of await listMessages()) this.#addResults(message)
    this.#inheritedCallIds = new Set(this.#events.map(({ call_id: callId }) => callId))
  }

  /** @type {(message: Message, time?: number) => void} */
  #addResults(message, time) {
    for (const { tool_use_id: callId, content } of listResults(message)) {
      if (this.#inheritedCallIds.delete(callId)) continue
      const event = { type: 'tool_result', time, call_id: callId, chars: countCodePoints(toBlocks(content)) }
      this.#addEvent(event)
      this.onResult(event)
    }
  }

  async #readToEnd() {
    const { size } = await this.#host.stat(this.#path)
    // Claude Code removes the entries of a reply that failed midway.
    if (size < this.#offset) [this.#offset, this.#partialLine] = [0, '']
    while (this.#offset < size) {
      const range = { as: 'bytes', offset: this.#offset, length: Math.min(size - this.#offset, CHUNK_BYTES) }
      // A chunk may end inside a character, so it is read as bytes.
      const { base64 } = await this.#host.readFile(this.#path, range)
      const bytes = /** @type {any} */ (Uint8Array).fromBase64(base64)
      const lines = this.#decoder.decode(bytes, { stream: true }).split('\n')
      this.#offset += range.length
      lines[0] = this.#partialLine + lines[0]
      this.#partialLine = lines.pop() ?? ''
      for (const line of lines) this.#addEntry(parseArguments(line) ?? {})
    }
  }

  /** @param {any} entry */
  #addEntry({ uuid, parentUuid, type, subtype, timestamp, message }) {
    if (!uuid || this.#entryIds.has(uuid)) return
    this.#entryIds.add(uuid)
    const [time, isDescendant] = [Date.parse(timestamp) || 0, this.#descendantIds.has(parentUuid)]
    if (isDescendant) this.#descendantIds.add(uuid)
    if (type === 'user') {
      this.#inputTime = time
      this.#addResults(message ?? {}, time)
    }
    if (subtype === 'compact_boundary') {
      this.#descendantIds.clear()
      this.#addEvent({ type: 'summary', time })
    }
    if (type === 'assistant') this.replyTime = time
    // Claude Code logs an API error as a synthetic reply.
    if (type !== 'assistant' || !message || message.model === '<synthetic>') return
    // Each block of a reply is one entry.
    if (message.id !== this.#reply.id) {
      this.#reply = { id: message.id, hasUsage: false }
      this.#descendantIds = new Set([uuid])
      if (!isDescendant) this.#branchId = uuid
      const [seq, inputTime, branchId] = [this.#events.length, this.#inputTime, this.#branchId]
      this.onReply({ seq, model: message.model, inputTime, time, branchId })
    }
    if (!this.#reply.hasUsage) this.#addUsage(message.usage ?? {}, time)
  }

  /** @type {(counts: Record<string, number>, time: number) => void} a gateway may send `counts` only with the last block */
  #addUsage(counts, time) {
    const uncached = (counts.input_tokens ?? 0) + (counts.cache_creation_input_tokens ?? 0)
    const cached = counts.cache_read_input_tokens ?? 0
    this.tokenCount = uncached + cached
    this.#reply.hasUsage = this.tokenCount > 0
    if (this.#reply.hasUsage) this.#addEvent({ type: 'assistant', time, usage: { uncached, cached } })
  }

  /** @param {Omit<Event, 'seq'>} event */
  #addEvent(event) {
    this.#events.push({ ...event, seq: this.#events.length })
  }
}

// Keeps the daemon's ledger in sync with one session's log.

import { Auditor } from './auditor.mjs'
import { ContextTracker } from './context-tracker.mjs'
import { getErrorMessage, warnOnce } from './log.mjs'

/** Small enough that a back-fill never blocks the harness's event loop for long. */
const BATCH_SIZE = 2000
/** Events arrive in bursts. `status` may lag by this much. */
const DEBOUNCE_MS = 100

/**
 * @import { Event, GuardState } from './wire.mjs'
 * @typedef {object} SessionLog
 * @property {{session: string, project?: string, logs?: string}} origin fields of the `record` request
 * @property {string} [parent] the session that this one was forked from
 * @property {() => number} countEvents
 * @property {(seq: number) => Event} getEvent
 */

export class Recorder {
  writer = crypto.randomUUID()
  context = new ContextTracker()
  #stub
  #runtime
  /** Starts at 0 in each process: a harness that is killed before its flush reuses seqs. */
  #nextSeq = 0
  /** @type {GuardState | undefined} */
  #guardState
  /** @type {number[]} */
  #refusedSeqs = []
  #isDirty = false
  #queue = Promise.resolve(false)
  /** @type {(() => void) | undefined} */
  #cancelTimer

  /**
   * @param {SessionLog} log
   * @param {import('./stub.mjs').Stub} stub
   * @param {{harness: string, home: string}} installation
   * @param {import('./runtime.mjs').Runtime} runtime
   */
  constructor(log, stub, installation, runtime) {
    this.log = log
    this.#stub = stub
    this.#runtime = runtime
    this.identity = { ...installation, session: log.origin.session }
    this.auditor = new Auditor(this, stub, runtime)
  }

  /** @param {GuardState} guardState for `status` */
  setGuardState(guardState) {
    this.#isDirty ||= guardState !== this.#guardState
    this.#guardState = guardState
  }

  /** @param {number[]} seqs of delivered results that the stock pruner would have rewritten */
  addRefusedSeqs(seqs) {
    this.#isDirty ||= seqs.length > 0
    this.#refusedSeqs = this.#refusedSeqs.concat(seqs)
  }

  /** Forces the next sync to contact the daemon, which may have lost events. */
  markDirty() {
    this.#isDirty = true
  }

  scheduleSync() {
    this.#cancelTimer ??= this.#runtime.startTimer(() => this.syncEvents(), DEBOUNCE_MS)
  }

  /** Resolves to whether the ledger now holds the whole log. Never rejects. */
  syncEvents() {
    this.#cancelTimer?.()
    this.#cancelTimer = undefined
    this.#queue = this.#queue
      .then(() => this.#sendPendingEvents())
      .catch((error) => {
        warnOnce(
          `cannot read this harness's session events (${getErrorMessage(error)}), so history is unchanged.`,
        )
        return false
      })
    return this.#queue
  }

  async #sendPendingEvents() {
    let hasRewound = false
    for (let count = this.log.countEvents(); count > 0; count = this.log.countEvents()) {
      if (this.#nextSeq >= count && !this.#isDirty) break
      if (!(await this.#stub.getServerInfo())) return false
      // With no new event, the last is sent again, so that the response shows whether the ledger lost any.
      const start = Math.min(this.#nextSeq, count - 1)
      const end = Math.min(start + BATCH_SIZE, count)
      const nextSeq = await this.#sendBatch(start, end)
      if (nextSeq === undefined || nextSeq > end || (nextSeq < end && hasRewound)) return false
      hasRewound ||= nextSeq < end
      this.#nextSeq = nextSeq
    }
    return true
  }

  /** @type {(start: number, end: number) => Promise<number | undefined>} */
  async #sendBatch(start, end) {
    const refused = this.#refusedSeqs.splice(0)
    this.#isDirty = false
    const events = Array.from({ length: end - start }, (_, index) => this.log.getEvent(start + index))
    const batch = { ...this.identity, ...this.log.origin, writer: this.writer, guard: this.#guardState }
    const nextSeq = await this.#stub.record({ ...batch, refused, events })
    if (nextSeq !== end) {
      this.addRefusedSeqs(refused)
      this.markDirty()
    }
    return nextSeq
  }
}

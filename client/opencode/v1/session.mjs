// The plugin's state for one session.

import { countCodePoints } from '../../dsh/shared/content.mjs'
import { EditWatch } from '../common/edit-watch.mjs'
import { convertUsage, SessionLog } from '../common/session-log.mjs'
import { listResults, unwrapResponse } from './harness.mjs'

/** @import { Host, Info, Message, ToolPart } from './harness.mjs' */

export class Session extends SessionLog {
  /** The messages of the latest request. @type {Message[]} */
  requestMessages = []
  isSummarizing = false
  /**
   * By call id, each result that no request has carried, as logged.
   * @type {Map<string, ToolPart | undefined>}
   */
  unsentParts = new Map()
  /** By `provider/model`. @type {Map<string, {context: number, input?: number, output: number}>} */
  modelLimits = new Map()
  /** Of the latest request. @type {string | undefined} */
  provider
  editWatch = new EditWatch()
  /** The messages in the log. Other plugins may remove some from a request. @type {Set<string>} */
  messageIds = new Set()

  #host
  #summaryId = ''
  /** The time of the latest request. */
  #step = 0
  /** @type {Promise<void> | undefined} */
  #loading

  /**
   * @param {string} id
   * @param {Host} host
   */
  constructor(id, host) {
    super(id, host.directory)
    this.#host = host
  }

  getSeqs = (/** @type {ToolPart[]} */ parts) => parts.flatMap(({ id }) => this.getSeq(id) ?? [])

  /** @type {(callId: string, tool: string, args: unknown) => import('../../dsh/shared/wire.mjs').Source} */
  describeCall(callId, tool, args) {
    return { call_id: callId, tool, arguments: args ?? null, cwd: this.#host.directory, step: this.#step }
  }

  /** Returns a list that only grows, except at a summary or a revert. Ids ascend with time. */
  listHistoryIds() {
    return [this.#summaryId, ...[...this.messageIds].sort()]
  }

  /** A request holds nothing from before the latest summary, so a resumed session is loaded once in full. */
  loadMessages() {
    this.#loading ??= unwrapResponse(
      this.#host.client.session.messages({ path: { id: this.origin.session } }),
    ).then(
      (messages) => this.#addMessages(messages),
      () => {},
    )
    return this.#loading
  }

  /** @param {Message[]} messages of the request that starts the step */
  startStep(messages) {
    this.#step = Date.now()
    this.requestMessages = messages
    this.#addMessages(messages)
  }

  /** @param {Info} info */
  addMessage({ id, role, summary, error, time, tokens, providerID: provider }) {
    if (this.getSeq(id) !== undefined) return
    this.messageIds.add(id)
    if (summary === true && !error) this.#summaryId = id
    const usage = convertUsage(tokens, provider)
    this.addEvent(id, {
      type: summary === true ? 'summary' : role,
      time: time.completed ?? time.created,
      usage,
    })
  }

  /** @param {Message[]} messages */
  #addMessages(messages) {
    for (const message of messages) {
      const { info } = message
      // An incomplete last reply is the one about to be requested. An earlier one was interrupted.
      if (info.role === 'assistant' && !info.time.completed && message === messages.at(-1)) continue
      this.addMessage(info)
      for (const { id, callID, state } of listResults(message).filter(
        ({ id }) => this.getSeq(id) === undefined,
      )) {
        const chars = countCodePoints([{ type: 'text', text: state.error ?? state.output ?? '' }])
        this.addEvent(id, { type: 'tool', time: state.time?.end, call_id: callID, chars })
      }
    }
  }
}

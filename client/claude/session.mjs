// The mod's state for one agent: the main one or a subagent.

import { BodyParser } from '../dsh/shared/body-parser.mjs'
import { warnOnce } from '../dsh/shared/log.mjs'
import { StepAuditor } from './audit.mjs'
import { listResults, toBlocks } from './harness.mjs'
import { Transcript } from './transcript.mjs'

/**
 * @import { Plugin } from './harness.mjs'
 * @import { Event, Source } from '../dsh/shared/wire.mjs'
 * @typedef {{source: Source, mayBeFiltered: boolean, isFullOutputPassed?: boolean}} PendingCall
 */

const CHARS_PER_TOKEN = 3.5
/** Claude Code flushes its log within about 100 ms. An aborted turn has no last reply. */
const FLUSH_TIMEOUT_MS = 500
const POLL_INTERVAL_MS = 25
/** On some models, Claude Code trims a result and appends reminders to it. */
const REMINDER_START = /\n\n(?=<system-reminder>)/g

export class Session {
  /** The time of the latest step's request. */
  step = 0
  /** The `step` of the latest call. */
  answeredStep = 0
  userText = ''
  isRunning = false
  /** A result has been cut, or may have been before a resume. Until then no call can be refused. */
  mayHaveCuts = false
  /** Another mod has a hook on this agent's requests, or may have. @type {boolean | undefined} */
  hasRequestFilter
  /** @type {Set<string>} */
  calledTools = new Set()
  /** The calls whose results are not in the log yet, by id. @type {Map<string, PendingCall>} */
  pendingCalls = new Map()
  /** By call id, the size of each result that a second `next` has replaced. @type {Map<unknown, number>} */
  replacedSizes = new Map()
  /** What the next step's request must contain. Undefined while no step is due. @type {string | undefined} */
  expectedText = ''

  #plugin
  #startTime = Date.now()
  #turnStartTime = 0
  /** Resolves when the events of a resumed or forked session are loaded. No request waits for that. */
  #historyLoad
  #body = ''
  #parser = new BodyParser()
  /** @type {any} */
  #request
  /** The size of the request that `transcript.tokenCount` measures, or 0 if it is unknown. */
  #measuredChars = 0

  /**
   * @param {Plugin} plugin
   * @param {{id: string, transcriptPath: string, project: string}} main the main agent's session
   * @param {string | undefined} agentId
   */
  constructor(plugin, { id, transcriptPath, project }, agentId) {
    this.#plugin = plugin
    this.agentId = agentId
    this.mainTranscriptPath = transcriptPath
    /** Holds the subagents' logs and the full copies of long outputs. */
    this.directory = transcriptPath.replace(/\.jsonl$/, '')
    const path = agentId ? `${this.directory}/subagents/agent-${agentId}.jsonl` : transcriptPath
    const logs = transcriptPath.split('/').slice(0, -2).join('/')
    const origin = { session: agentId ? `agent-${agentId}` : id, project, logs }
    this.transcript = new Transcript(plugin.host, path, origin)
    this.recorder = plugin.client.getRecorder(this)
    this.recorder.context.request = () => this.#listSentValues()
    this.auditor = new StepAuditor(this.recorder.auditor, plugin.modsByPart)
    this.transcript.onResult = (event) => this.#checkLoggedResult(event)
    this.transcript.onReply = (reply) => {
      this.#measuredChars = this.auditor.auditStep(reply)?.length ?? 0
    }
    this.#historyLoad = this.transcript
      .readNewEntries()
      .then(() => this.transcript.addInheritedResults(() => this.listMessages({ as: 'api' })))
      .catch(() => {})
  }

  async isLogged() {
    await this.#historyLoad
    this.transcript.isLogged ||= await this.#plugin.host.exists(this.mainTranscriptPath)
    return this.transcript.isLogged
  }

  async syncEvents() {
    if (await this.isLogged()) await this.transcript.readNewEntries()
    await this.recorder.syncEvents()
  }

  /** @param {string} text of the prompt */
  startTurn(text) {
    this.userText = text || this.userText
    this.expectedText = ''
    this.isRunning = true
    this.#turnStartTime = Date.now()
    this.pendingCalls.clear()
  }

  /** Resolves when the turn's last reply is logged, and its events and requests have reached the daemon. */
  async finishTurn() {
    this.expectedText = undefined
    this.isRunning = false
    const [requestTime, deadline] = [Math.max(this.step, this.#turnStartTime), Date.now() + FLUSH_TIMEOUT_MS]
    await this.syncEvents()
    while (this.transcript.replyTime < requestTime && Date.now() < deadline) {
      await new Promise((resolve) => this.#plugin.runtime.startTimer(() => resolve(0), POLL_INTERVAL_MS))
      await this.syncEvents()
    }
    await this.recorder.auditor.idle
  }

  /**
   * Starts a step, unless `body` is a side request's: it has no tools, or lacks the latest result.
   * @param {string} [body] undefined if requests are hidden
   */
  startStep(body) {
    if (this.expectedText === undefined) return false
    if (body !== undefined && !(body.includes('"tools":[{') && body.includes(this.expectedText))) return false
    this.step = Math.max(Date.now(), this.step + 1)
    this.setRequestBody(body ?? '')
    return true
  }

  /** @param {Source} source */
  addCall(source) {
    const call = { source, mayBeFiltered: false }
    this.pendingCalls.set(source.call_id ?? '', call)
    this.calledTools.add(source.tool ?? '')
    this.answeredStep = this.step
    this.expectedText = undefined
    return call
  }

  /** @param {string} body of the latest request */
  setRequestBody(body) {
    this.#body = body
    this.#request = undefined
  }

  /** Reconstructs the latest request, if a managed policy has hidden it. */
  async loadRequest() {
    if (this.#body || this.#request?.tools) return
    // `listTools` describes only the main agent.
    const tools = this.agentId
      ? Array.from(this.calledTools, (name) => ({ name }))
      : await this.#plugin.host.listTools()
    this.#request = { tools, messages: await this.listMessages({ as: 'api' }) }
  }

  /** @type {(query: object) => Promise<any[]>} */
  async listMessages(query) {
    const messages = await this.#plugin.host.listMessages({ ...query, agentId: this.agentId })
    return Array.isArray(messages) ? messages : []
  }

  /** Parsed on demand, since most steps have no large result. */
  get request() {
    this.#request ??= this.#parser.parseBody(this.#body || '{}')
    return this.#request
  }

  /** A call may finish before its reply is logged, so the latest usage may be an earlier request's. */
  get usedTokens() {
    const baseTokens = this.#body && !this.#measuredChars ? 0 : this.transcript.tokenCount
    return Math.max(1, Math.round(baseTokens + (this.#body.length - this.#measuredChars) / CHARS_PER_TOKEN))
  }

  /** @param {Omit<Event, 'seq'>} event */
  #checkLoggedResult({ call_id: callId, chars, time = 0 }) {
    this.mayHaveCuts ||= time < this.#startTime
    if (this.replacedSizes.get(callId) === chars) {
      this.#plugin.canReplaceRows = false
      warnOnce('Claude Code did not log a cut result, so while other mods are loaded results are sent uncut.')
    }
    this.replacedSizes.delete(callId)
  }

  /** Returns what the model receives of the latest request, for the `ContextTracker`. */
  #listSentValues() {
    const { messages = [], context_management: management } = this.request
    // With such an edit, the provider clears results that the request still holds.
    if (management?.edits?.some((/** @type {any} */ { type }) => type.startsWith('clear_tool_uses')))
      return []
    const texts = messages.flatMap(listResults).flatMap((/** @type {any} */ { content }) => toBlocks(content))
    const prefixes = texts.flatMap(({ text = '' }) =>
      Array.from(text.matchAll(REMINDER_START), ({ index }) => text.slice(0, index)),
    )
    return [messages, prefixes]
  }
}

// What every plugin does: it records sessions, and forwards each tool call and each result to the daemon.

import { countCodePoints, getText } from './content.mjs'
import { getErrorMessage, logMessage, warnOnce } from './log.mjs'
import { checkCallOffline, readCutFileIndex } from './offline-check.mjs'
import { Recorder } from './recorder.mjs'
import { Stub, UNAVAILABLE } from './stub.mjs'

/**
 * @import { Runtime } from './runtime.mjs'
 * @import { Admission, Config, Result, ServerInfo, Source } from './wire.mjs'
 */

/** How much of the model's recent text to send: more than the daemon uses. */
export const MAX_ASSISTANT_CHARS = 4000

/** @template {object} Session the harness's own handle for a session */
export class Client {
  #installation
  #createLog
  #runtime
  /** @type {Map<Session, Recorder>} */
  #recorders = new Map()
  /** The calls whose results the daemon did not see. @type {WeakMap<Session, Source[]>} */
  #uncutCalls = new WeakMap()
  /** Resolves when the ended sessions' events and requests have been sent. */
  #endedSessionsIdle = Promise.resolve()

  /**
   * Opens no socket before `stub.start()` or the first call.
   * @param {{harness: string, home: string, profile?: string, config: any}} hello
   * @param {string} configLocation for error messages
   * @param {(session: Session) => import('./recorder.mjs').SessionLog} createLog
   * @param {Runtime} runtime
   */
  constructor(hello, configLocation, createLog, runtime) {
    /** @type {Config} */
    this.config = hello.config ?? {}
    this.#installation = { harness: hello.harness, home: hello.home }
    this.#createLog = createLog
    this.#runtime = runtime
    this.stub = new Stub(runtime, { timeoutMs: this.config.timeoutMs, hello })
    this.stub.onConnect = async ({ config_error }) => {
      if (config_error)
        warnOnce(`${config_error}. Nothing is cut or pruned until ${configLocation} is fixed.`)
      for (const recorder of [...this.#recorders.values()]) {
        recorder.markDirty()
        await recorder.syncEvents()
      }
    }
  }

  get stateDirectory() {
    return this.stub.serverInfo?.originals.replace(/\/[^/]*$/, '') ?? this.#runtime.findStateDirectory()
  }

  /** Returns undefined unless the daemon is available and accepts the config. */
  async getServerInfo(isUrgent = false) {
    const serverInfo = await this.stub.getServerInfo(isUrgent)
    return serverInfo?.config_error ? undefined : serverInfo
  }

  /** @param {Session} session */
  getRecorder(session) {
    const recorder =
      this.#recorders.get(session) ??
      new Recorder(this.#createLog(session), this.stub, this.#installation, this.#runtime)
    this.#recorders.set(session, recorder)
    return recorder
  }

  /** @param {Session} session */
  endSession(session) {
    const recorder = this.#recorders.get(session)
    this.#recorders.delete(session)
    const pending = [this.#endedSessionsIdle, recorder?.syncEvents(), recorder?.auditor.idle]
    this.#endedSessionsIdle = Promise.all(pending).then(() => {})
  }

  /**
   * Never rejects: if the check itself fails, the call runs as it would on stock.
   * @param {Session} session
   * @param {() => Source} describeCall the call that is about to run
   * @returns {Promise<string | undefined>} the refusal
   */
  async checkCall(session, describeCall) {
    try {
      const [recorder, call] = [this.getRecorder(session), describeCall()]
      // From the events, the daemon learns of forks, summaries and applied cuts.
      await recorder.syncEvents()
      const verdict =
        (await this.getServerInfo()) && (await this.stub.checkCall({ ...recorder.identity, ...call }))
      if (verdict) return verdict.refusal ?? undefined
      const { home, session: id } = recorder.identity
      const index = await readCutFileIndex(this.#runtime, this.stateDirectory, home, [
        id,
        recorder.log.parent,
      ])
      return await checkCallOffline(this.#runtime, index, call, this.#uncutCalls.get(session) ?? [])
    } catch (error) {
      warnOnce(`cannot check a call (${getErrorMessage(error)}), so overwrites are not refused.`)
      return undefined
    }
  }

  /**
   * Never rejects, because a hook that throws fails the tool call.
   * @param {Session} session
   * @param {() => Result} describeResult
   * @param {(result: Result, serverInfo: ServerInfo) => Promise<object>} getDetails called only for a large result
   * @returns {Promise<Partial<Admission>>}
   */
  async submitResult(session, describeResult, getDetails) {
    try {
      const [result, serverInfo] = [describeResult(), await this.getServerInfo()]
      const { identity, context } = this.getRecorder(session)
      const minChars = serverInfo?.detail_chars ?? serverInfo?.small_chars ?? Infinity
      const isLarge = serverInfo && getText(result.content).length > minChars
      const details = isLarge ? await getDetails(result, serverInfo) : {}
      const request = { ...identity, ...result, ...details, config: this.config }
      const id = serverInfo?.detail_chars ? context.getId(request, minChars) : undefined
      const admission = serverInfo ? await this.stub.firstPass({ ...request, context_id: id }) : UNAVAILABLE
      if (!result.nested) context.addAnswer(request, admission)
      this.#handleAdmission(session, result, admission)
      return admission
    } catch (error) {
      warnOnce(
        `the first pass failed (${getErrorMessage(error)}), so results are sent uncut. Run \`cachesafectl demo\`.`,
      )
      this.#recorders.get(session)?.context.addAnswer({}, UNAVAILABLE)
      return {}
    }
  }

  async close() {
    const recorders = [...this.#recorders.values()]
    await Promise.all(recorders.flatMap((recorder) => [recorder.syncEvents(), recorder.auditor.idle]))
    await this.#endedSessionsIdle
    this.stub.close()
  }

  /** @type {(session: Session, result: Result, admission: Admission) => void} */
  #handleAdmission(session, { content: original, ...call }, { content, reason }) {
    if (content) this.#uncutCalls.delete(session)
    if (reason === 'unavailable' && !call.is_error && !call.nested) {
      this.#uncutCalls.set(session, [...(this.#uncutCalls.get(session) ?? []), call])
    }
    if (reason === 'unsaved') {
      warnOnce(
        `cannot save originals in ${this.stateDirectory}, so results are sent uncut. Run \`cachesafectl doctor\`.`,
      )
    }
    if (content && this.config.verbose) {
      logMessage(
        `cut a result of ${call.tool}: ${countCodePoints(original)} to ${countCodePoints(content)} characters`,
      )
    }
  }
}

/**
 * Parses cachesafe.json. An error is returned as a string, which the daemon reports.
 * @param {() => string} readText throws if the file is unreadable
 */
export function parseConfig(readText) {
  try {
    // `trim` also drops the byte order mark that some editors add.
    return JSON.parse(readText().trim() || '{}')
  } catch (error) {
    return /** @type {{code?: string}} */ (error).code === 'ENOENT' ? {} : getErrorMessage(error)
  }
}

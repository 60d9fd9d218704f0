// The daemon's methods. They fail closed and never reject: on any failure they return the no-op response.

import { RequestError } from './connection.mjs'
import { countCodePoints, getText } from './content.mjs'
import { getErrorMessage, logMessage } from './log.mjs'
import { PROTOCOL } from './wire.mjs'

const DEFAULT_TIMEOUT_MS = 1000
/** After a timeout, so that an unresponsive daemon costs one wait rather than one per call. */
const PAUSE_MS = 30_000
/** A timeout on more text than this is attributed to the request, not to the daemon. */
const LARGE_REQUEST_CHARS = 128 * 1024
const RECONNECT_DELAY_MS = 500
export const UNAVAILABLE = Object.freeze({ content: null, reason: 'unavailable' })

/**
 * @import { Connection } from './connection.mjs'
 * @import { Admission, Block, ServerInfo } from './wire.mjs'
 * @typedef {Record<string, any>} Params
 */

class TimeoutError extends Error {}

export class Stub {
  /** The response to the latest handshake. @type {ServerInfo | undefined} */
  serverInfo
  /** Called after each handshake. @type {(serverInfo: ServerInfo) => void} */
  onConnect = () => {}

  #runtime
  #hello
  #timeoutMs
  /** @type {Connection | undefined} */
  #connection
  /** @type {Promise<Connection> | undefined} */
  #handshake
  #cancelReconnect = () => {}
  #pausedUntil = 0
  /** The current error of `connection` and of each method. @type {Map<string, string>} */
  #errors = new Map()
  #isClosed = false

  /**
   * @param {import('./runtime.mjs').Runtime} runtime
   * @param {{timeoutMs?: unknown, hello?: Params}} options
   */
  constructor(runtime, { timeoutMs, hello = {} }) {
    this.#runtime = runtime
    this.#hello = hello
    // The daemon reports an invalid `timeoutMs`, so it must remain reachable.
    const isValid = typeof timeoutMs === 'number' && timeoutMs >= 1 && timeoutMs < 2 ** 31
    this.#timeoutMs = isValid ? Math.floor(timeoutMs) : DEFAULT_TIMEOUT_MS
  }

  /** Connects in the background, so that the first call need not. */
  start() {
    this.#connect(true).catch((error) => this.#reportError('connection', error))
  }

  close() {
    this.#isClosed = true
    this.#connection?.close()
  }

  /** Returns undefined if the daemon is unavailable. With `isUrgent`, tries even just after a timeout. */
  async getServerInfo(isUrgent = false) {
    if (isUrgent) this.#pausedUntil = 0
    if (this.#isPaused) return undefined
    try {
      if (!this.#isConnected) await this.#applyTimeout(this.#connect(true))
      return this.serverInfo
    } catch (error) {
      return this.#reportError('connection', error)
    }
  }

  /** @type {(params: Params) => Promise<number | undefined>} returns the first seq that the ledger lacks */
  async record(params) {
    const isValid = (/** @type {Params} */ { next_seq }) => Number.isSafeInteger(next_seq) && next_seq >= 0
    return (await this.#callMethod('record', params, isValid))?.next_seq
  }

  /** @type {(params: Params) => Promise<{prune: boolean, state: string}>} */
  async shouldPrune(params) {
    const prunableStates = params.last_resort ? ['fresh', 'delivered'] : ['fresh']
    const isValid = (/** @type {Params} */ { prune, state }) =>
      typeof prune === 'boolean' &&
      (prune ? prunableStates : ['fresh', 'delivered', 'unprovable']).includes(state)
    return (await this.#callMethod('should_prune', params, isValid)) ?? { prune: false, state: 'unprovable' }
  }

  /** @type {(params: Params) => Promise<{refusal: string | null} | undefined>} */
  checkCall(params) {
    return this.#callMethod(
      'check_call',
      params,
      ({ refusal }) => refusal === null || typeof refusal === 'string',
    )
  }

  /** @type {(params: Params) => Promise<Admission>} */
  async firstPass(params) {
    const isValid = (/** @type {Params} */ { content, reason, warning = '' }) =>
      typeof reason === 'string' &&
      typeof warning === 'string' &&
      ['cut', 'repeated'].includes(reason) === (content !== null) &&
      isValidCut(params.content, content)
    const request = { ...params, deadline: Date.now() + this.#timeoutMs }
    return (await this.#callMethod('first_pass', request, isValid)) ?? UNAVAILABLE
  }

  /** @type {(params: Params) => Promise<{content: Block[] | null}>} */
  async pruneContent(params) {
    const isValid = (/** @type {Params} */ { content }) => isValidCut(params.content, content)
    return (await this.#callMethod('prune_content', params, isValid)) ?? { content: null }
  }

  /**
   * Only observes, so a failure neither logs a warning nor pauses the other methods.
   * @type {(params: Params) => Promise<{audit_id: number | null, message?: string} | undefined>}
   */
  async audit(params) {
    if (this.#isPaused || !this.#connection) return undefined
    return this.#applyTimeout(this.#connection.sendRequest('audit', params)).catch(() => undefined)
  }

  /** @type {(params?: Params) => Promise<object | undefined>} */
  status(params = {}) {
    return this.#callMethod('status', params, ({ sessions }) => Array.isArray(sessions))
  }

  get #isConnected() {
    return !this.#handshake && this.#connection?.isOpen
  }

  get #isPaused() {
    return this.#isClosed || performance.now() < this.#pausedUntil
  }

  /** @type {(method: string, params: Params, isValid: (response: Params) => boolean) => Promise<any>} */
  async #callMethod(method, params, isValid) {
    if (this.#isPaused) return undefined
    try {
      const request = this.#connect(true).then((connection) => connection.sendRequest(method, params))
      const response = await this.#applyTimeout(request)
      if (typeof response !== 'object' || response === null || !isValid(response)) {
        throw new RequestError(
          'invalid response: a field is missing, or `content` is not a cut of the request',
        )
      }
      this.#errors.delete('connection')
      this.#errors.delete(method)
      return response
    } catch (error) {
      if (!(error instanceof TimeoutError && getText(params.content ?? []).length > LARGE_REQUEST_CHARS)) {
        return this.#reportError(error instanceof RequestError ? method : 'connection', error)
      }
      // The daemon answers a connection's requests in order, so later calls need a new connection.
      this.#connection?.close()
      return logMessage(`${error.message} for one very large result, so it is sent uncut.`)
    }
  }

  /** @type {<T>(promise: Promise<T>) => Promise<T>} */
  #applyTimeout(promise) {
    return new Promise((resolve, reject) => {
      const expire = () => reject(new TimeoutError(`no response within ${this.#timeoutMs} ms`))
      const cancelTimer = this.#runtime.startTimer(expire, this.#timeoutMs, { keepsAlive: true })
      promise.then(resolve, reject).finally(cancelTimer)
    })
  }

  /** @param {boolean} mayStart whether to start the daemon if it is not running */
  async #connect(mayStart) {
    if (this.#connection && this.#isConnected) return this.#connection
    this.#handshake ??= this.#performHandshake(mayStart).finally(() => {
      this.#handshake = undefined
      Promise.resolve(this.#connection?.closed).then(() => this.#scheduleReconnect())
    })
    return this.#handshake
  }

  /** @param {boolean} mayStart */
  async #performHandshake(mayStart) {
    const connection = await this.#runtime.connect(mayStart)
    this.#connection = connection
    try {
      if (this.#isClosed) throw new Error('the stub is closed')
      const hello = { pid: this.#runtime.pid, ...this.#hello }
      this.serverInfo = validateServerInfo(await connection.sendRequest('hello', hello))
    } catch (error) {
      connection.close()
      throw new Error(getErrorMessage(error))
    }
    // An earlier timeout belonged to another daemon process, or to this one's start-up.
    this.#pausedUntil = 0
    this.onConnect(this.serverInfo)
    return connection
  }

  #scheduleReconnect() {
    this.#cancelReconnect()
    const reconnect = () => this.#isClosed || this.#connect(false).catch(() => {})
    this.#cancelReconnect = this.#runtime.startTimer(reconnect, RECONNECT_DELAY_MS)
  }

  /** @type {(key: string, error: unknown) => undefined} logs each outage once */
  #reportError(key, error) {
    if (this.#isClosed) return
    if (error instanceof TimeoutError) this.#pausedUntil = performance.now() + PAUSE_MS
    const message = getErrorMessage(error)
    if (!this.#errors.has(key) && ![...this.#errors.values()].includes(message)) {
      logMessage(`${message}. Results are sent uncut and history is unchanged. Run \`cachesafectl doctor\`.`)
    }
    this.#errors.set(key, message)
  }
}

/** @type {(response: any) => ServerInfo} */
function validateServerInfo(response) {
  if (response?.protocol !== PROTOCOL) {
    throw new Error(`the daemon speaks protocol ${response?.protocol} and this plugin speaks ${PROTOCOL}`)
  }
  if (response.small_chars > 0 && typeof response.originals === 'string') return response
  throw new Error('invalid hello response: `small_chars` and `originals` are required')
}

/**
 * Returns true for null, or for less text with the same other blocks.
 * @type {(original: Block[], cut: any) => boolean}
 */
function isValidCut(original, cut) {
  if (cut === null) return true
  if (!Array.isArray(cut) || cut.some((block) => block?.type === 'text' && typeof block.text !== 'string')) {
    return false
  }
  const encodeOtherBlocks = (/** @type {Block[]} */ content) =>
    JSON.stringify(content.filter((block) => block?.type !== 'text'))
  if (encodeOtherBlocks(cut) !== encodeOtherBlocks(original)) return false
  const charCount = countCodePoints(cut)
  return charCount > 0 && charCount < countCodePoints(original)
}

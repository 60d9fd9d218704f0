// The shared client's runtime inside a mod, which has no socket API. One child process relays the connection:
// cachesafe/bridge.py, which documents the lines that the two exchange.

import { Connection } from '../dsh/shared/connection.mjs'
import { getErrorMessage } from '../dsh/shared/log.mjs'

/** `$.process.send` takes at most 4 MiB. */
const MAX_SEND_CHARS = 1024 * 1024
const RETRY_DELAY_MS = 30_000

/**
 * @import { Runtime } from '../dsh/shared/runtime.mjs'
 * @implements {Runtime}
 */
export class BridgeRuntime {
  /** @type {number | undefined} */
  pid
  #host
  #command
  #stateDirectory = ''
  /** The token of the running bridge. @type {Promise<unknown> | undefined} */
  #bridge
  #nextStartTime = 0
  /** @type {Set<{callback: () => void, dueTime: number}>} */
  #timers = new Set()
  #wakeUpTime = Infinity
  #sendQueue = Promise.resolve()
  /** @type {Connection | undefined} */
  #connection
  /** @type {{resolve: (connection: Connection) => void, reject: (error: Error) => void} | undefined} */
  #pendingConnect

  /**
   * @param {import('./harness.mjs').Host} host
   * @param {string[]} command that runs the bridge
   */
  constructor(host, command) {
    this.#command = command
    this.#host = host
  }

  /** @type {Runtime['connect']} */
  async connect(mayStart) {
    if (mayStart && !this.#bridge && performance.now() >= this.#nextStartTime) {
      this.#bridge = this.#host.openChild(this.#command)
      this.#readLines(/** @type {Promise<unknown>} */ (this.#bridge))
    }
    if (!this.#bridge) throw new Error('the bridge to the daemon is not running')
    return new Promise((resolve, reject) => {
      this.#pendingConnect = { resolve, reject }
      this.#sendText(mayStart ? 'start\n' : 'connect\n')
    })
  }

  findStateDirectory() {
    return this.#stateDirectory
  }

  /** @type {Runtime['startTimer']} */
  startTimer(callback, delayMs) {
    const timer = { callback, dueTime: performance.now() + delayMs }
    this.#timers.add(timer)
    this.#scheduleWakeUp(timer.dueTime)
    return () => this.#timers.delete(timer)
  }

  /** @type {Runtime['statFile']} */
  async statFile(path) {
    const file = await this.#host.stat(path).catch(() => undefined)
    return file?.kind === 'file' ? { realPath: file.realPath, byteCount: file.size } : undefined
  }

  /** @type {Runtime['readText']} */
  readText(path) {
    return this.#host.readFile(path)
  }

  /** @param {number} time most timers are cancelled, and each of the host's costs a round trip, so they share one */
  #scheduleWakeUp(time) {
    if (time >= this.#wakeUpTime) return
    this.#wakeUpTime = time
    const runDueTimers = () => {
      if (this.#wakeUpTime === time) this.#wakeUpTime = Infinity
      for (const timer of [...this.#timers]) {
        if (timer.dueTime > performance.now()) this.#scheduleWakeUp(timer.dueTime)
        else if (this.#timers.delete(timer)) timer.callback()
      }
    }
    this.#host.startTimer(runDueTimers, Math.max(Math.ceil(time - performance.now()), 1))
  }

  /** @param {string} text */
  #sendText(text) {
    const bridge = this.#bridge
    const send = async () => {
      const token = await bridge
      for (let start = 0, end = 0; start < text.length; start = end) {
        end = start + MAX_SEND_CHARS
        if (/[\uDC00-\uDFFF]/.test(text.charAt(end))) end -= 1
        await this.#host.sendToChild(token, text.slice(start, end))
      }
    }
    // A partial line would corrupt the stream. Ending the bridge makes `#readLines` reject what is pending.
    const endBridge = async () => this.#host.closeChild(await bridge)
    this.#sendQueue = this.#sendQueue.then(() => send().catch(endBridge)).catch(() => {})
  }

  /** @param {Promise<unknown>} bridge whose output to handle until it exits */
  async #readLines(bridge) {
    let [partialLine, stderr, hasAnswered] = ['', '', false]
    try {
      for (const token = await bridge; ; ) {
        const { stream, text = '', exit } = await this.#host.readFromChild(token)
        if (exit) throw new Error(stderr.trim().split('\n').at(-1) || 'it exited')
        if (stream === 'stderr') stderr = (stderr + text).slice(-1000)
        if (stream !== 'stdout') continue
        const lines = text.split('\n')
        lines[0] = partialLine + lines[0]
        partialLine = lines.pop()
        for (const line of lines) this.#handleLine(line)
        hasAnswered = true
      }
    } catch (error) {
      const cause = new Error(`the bridge to the daemon failed (${getErrorMessage(error)})`)
      this.#connection?.close(cause)
      this.#pendingConnect?.reject(cause)
      this.#bridge = undefined
      this.#nextStartTime = hasAnswered ? 0 : performance.now() + RETRY_DELAY_MS
      bridge.then(this.#host.closeChild).catch(() => {})
    }
  }

  /** @param {string} line */
  #handleLine(line) {
    if (line === 'closed') return this.#connection?.close()
    if (!line.startsWith('status ')) return this.#connection?.receiveChunk(`${line}\n`)
    const { pid, state, error } = JSON.parse(line.slice('status '.length))
    this.pid = pid
    this.#stateDirectory = state
    if (error) return this.#pendingConnect?.reject(new Error(error))
    this.#connection = new Connection({
      write: (text) => this.#sendText(text),
      close: () => this.#sendText('close\n'),
    })
    this.#pendingConnect?.resolve(this.#connection)
  }
}

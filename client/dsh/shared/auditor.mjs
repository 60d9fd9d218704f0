// Forwards a session's requests to the prefix audit, after they have left. It sends only the elements that
// differ from the previous request's, and the daemon decides whether that is a break.

import { getErrorMessage, logMessage, warnOnce } from './log.mjs'
import { copyValue, matchesCopy, splitBody } from './request-body.mjs'

const LIST_NAMES = /** @type {const} */ (['tools', 'system', 'messages', 'history'])

/**
 * @typedef {object} SentRequest
 * @property {any} body in the provider's format
 * @property {unknown[]} history ids from the log, which change at the harness's own summary or branch
 * @property {boolean} [isImmutable] an element of `body` that is the same object as before has not changed
 * @property {string} [provider]
 * @property {number} [time] with `seq`, for a request that is forwarded some time after it left
 * @property {number} [seq]
 * @property {{tools?: string[], system?: string[], message?: string[]}} [plugins] those with a hook on each part
 * @property {Record<string, string[]>} [added_lines] by plugin, the lines that it added to the system prompt
 * @property {(line: string) => void} [writeLine] shows a line in this session, in place of the log writer
 * @typedef {Record<typeof LIST_NAMES[number], unknown[]>} Lists
 */

export class Auditor {
  /** Resolves when every request so far is audited. */
  idle = Promise.resolve()
  #stub
  #recorder
  #runtime
  /** A copy of the latest request that the daemon has. @type {{auditId: number, lists: Lists, originals?: Lists} | undefined} */
  #base

  /**
   * @param {import('./recorder.mjs').Recorder} recorder
   * @param {import('./stub.mjs').Stub} stub
   * @param {import('./runtime.mjs').Runtime} runtime
   */
  constructor(recorder, stub, runtime) {
    this.#recorder = recorder
    this.#stub = stub
    this.#runtime = runtime
  }

  /**
   * Returns at once, and never throws.
   * @param {() => SentRequest | Promise<SentRequest | undefined>} describeRequest called after the current task;
   *   resolves to undefined for a side request
   */
  auditRequest(describeRequest) {
    const [time, previousAudits] = [Date.now(), this.idle]
    const audit = async () => {
      const seq = this.#recorder.log.countEvents()
      await new Promise((resolve) => this.#runtime.startTimer(() => resolve(0), 0, { keepsAlive: true }))
      const request = await describeRequest()
      await previousAudits
      if (!request || !(await this.#stub.getServerInfo())) return
      const { body, history, writeLine, isImmutable, ...details } = request
      const { parameters, ...lists } = splitBody(body)
      const params = { ...this.#recorder.identity, parameters, time, seq, ...details }
      const sendUpdate = () => this.#sendUpdate(params, { ...lists, history }, isImmutable)
      // The first attempt fails if the daemon has lost `#base`.
      let result = await sendUpdate()
      if (result?.audit_id === null) result = await sendUpdate()
      if (result?.message) logMessage(result.message, writeLine)
    }
    this.idle = audit().catch((error) => warnOnce(`cannot audit a request (${getErrorMessage(error)}).`))
  }

  /** @type {(params: object, lists: Lists, isImmutable?: boolean) => ReturnType<import('./stub.mjs').Stub['audit']>} */
  async #sendUpdate(params, lists, isImmutable) {
    const [base, copies, updates] = [this.#base, { ...lists }, /** @type {Record<string, object>} */ ({})]
    for (const name of LIST_NAMES) {
      const keptElements = takeCommonPrefix(base?.lists[name] ?? [], lists[name], base?.originals?.[name])
      const added = lists[name].slice(keptElements.length).map((element) => copyValue(element))
      updates[name] = { kept: keptElements.length, added }
      copies[name] = keptElements.concat(added)
    }
    const result = await this.#stub.audit({ ...params, ...updates, base: base?.auditId })
    this.#base = result?.audit_id
      ? { auditId: result.audit_id, lists: copies, originals: isImmutable ? lists : undefined }
      : undefined
    return result
  }
}

/** @type {(copies: unknown[], elements: unknown[], originals?: unknown[]) => unknown[]} */
function takeCommonPrefix(copies, elements, originals) {
  const index = copies.findIndex(
    (copy, index) =>
      !(originals && originals[index] === elements[index]) && !matchesCopy(copy, elements[index]),
  )
  return index < 0 ? copies : copies.slice(0, index)
}

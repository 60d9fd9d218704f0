// Forwards each step's request to the prefix audit, once the transcript has its reply. A fork, such as a summary or
// a side question, has a step's headers and tools, but no reply in the transcript.

import { BodyParser } from '../dsh/shared/body-parser.mjs'

/**
 * @import { Reply } from './transcript.mjs'
 * @typedef {{body: string, time: number, modNames: string[]}} Request `modNames` have a hook on it
 */

/** Bounds the memory of a session whose transcript shows no replies. */
const MAX_PENDING_REQUESTS = 100
/** The API removes this block, which varies, before it looks up the cache. */
const BILLING_HEADER = 'x-anthropic-billing-header:'

export class StepAuditor {
  /** @type {Request[]} */
  #pendingRequests = []
  #parser = new BodyParser()
  #auditor
  #modsByPart

  /**
   * @param {import('../dsh/shared/auditor.mjs').Auditor} auditor
   * @param {import('./harness.mjs').Plugin['modsByPart']} modsByPart
   */
  constructor(auditor, modsByPart) {
    this.#auditor = auditor
    this.#modsByPart = modsByPart
  }

  /** @param {Request} request */
  addRequest(request) {
    if (this.#pendingRequests.push(request) > MAX_PENDING_REQUESTS) this.#pendingRequests.shift()
  }

  /**
   * Audits the request that `reply` answers, and returns its body. If a fork ran at the same time, it audits
   * neither; the next step then shows any break.
   * @param {Reply} reply
   */
  auditStep({ seq, model, inputTime, time, branchId }) {
    const requests = this.#pendingRequests.filter((each) => each.time >= inputTime && each.time <= time)
    this.#pendingRequests = this.#pendingRequests.filter((each) => each.time > time)
    const request = requests.at(-1)
    if (!request || requests.some(({ body }) => body !== request.body)) return undefined
    const listMods = (/** @type {Iterable<string>} */ names) => [...new Set([...request.modNames, ...names])]
    const { tools, system } = this.#modsByPart
    this.#auditor.auditRequest(() => {
      // Bedrock and Vertex have the model in the URL.
      const body = { model, ...this.#parser.parseBody(request.body) }
      body.system = [body.system ?? []].flat().filter(({ text }) => !text?.startsWith(BILLING_HEADER))
      const plugins = { tools: listMods(tools), system: listMods(system), message: request.modNames }
      return { body, isImmutable: true, history: [branchId], plugins, seq, time: request.time }
    })
    return request.body
  }
}

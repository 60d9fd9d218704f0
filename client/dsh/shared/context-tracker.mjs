// Supplies a session's `context_id`, which changes when a request lacks any text that was answered under it.

import { insertLine, parseArguments } from './content.mjs'

/**
 * @import { Admission, Block, Result } from './wire.mjs'
 * @typedef {{step?: number, callId?: string, texts?: string[], original: Block[]}} Answer
 *   `original` is empty unless the answer is a repeat
 */

export class ContextTracker {
  /** The latest request, in any format, without fields that are not sent; or a function that returns it. @type {unknown} */
  request
  #id = crypto.randomUUID()
  /** @type {Answer[]} */
  #answers = []
  /** @type {number | undefined} */
  #verifiedStep

  /** @type {(result: Result, minChars: number) => string} a result within `minChars` is no repeat, so needs no check */
  getId({ step, content, arguments: args }, minChars) {
    if (step !== this.#verifiedStep && listTexts(content, args).join('').length > minChars)
      this.#resetIfIncomplete(this.request, step)
    return this.#id
  }

  /** @type {(result: Partial<Result>, admission: Admission) => void} an outage leaves `texts` unknown, which changes the id */
  addAnswer({ step, call_id: callId, content = [], arguments: args }, { content: cut, reason, warning }) {
    const texts = reason === 'unavailable' ? undefined : listTexts(insertLine(cut ?? content, warning), args)
    this.#answers.push({ step, callId, texts, original: reason === 'repeated' ? content : [] })
  }

  /** @type {(getRequest: () => unknown, step: number) => Answer[]} the repeats of `step`, if a source may be gone */
  takeOrphanedRepeats(getRequest, step) {
    const repeats = this.#answers.filter((answer) => answer.original.length > 0 && answer.step === step)
    return repeats.length > 0 && this.#resetIfIncomplete(getRequest(), step) ? repeats : []
  }

  /** @type {(request: unknown, step?: number) => boolean} whether `request` lacks an answer from before `step` */
  #resetIfIncomplete(request, step) {
    const sentTexts = new Set()
    // A harness may trim a result when it appends other text to it.
    visitStrings(typeof request === 'function' ? request() : request, (text) => sentTexts.add(text.trim()))
    this.#verifiedStep = step
    const earlierAnswers = this.#answers.filter((answer) => answer.step !== step)
    if (earlierAnswers.every(({ texts }) => texts?.every((text) => sentTexts.has(text.trim())))) return false
    this.#id = crypto.randomUUID()
    this.#answers = []
    return true
  }
}

/** @type {(value: any, visit: (text: string, parent: any, key: string) => unknown) => void} also in JSON `arguments` */
export function visitStrings(value, visit) {
  if (typeof value !== 'object' || ArrayBuffer.isView(value)) return
  for (const [key, item] of Object.entries(value ?? {})) {
    if (typeof item === 'string') visit(item, value, key)
    visitStrings(key === 'arguments' && typeof item === 'string' ? parseArguments(item) : item, visit)
  }
}

/** @type {(content: Block[], args: any) => string[]} the texts that a later repeat may reference */
function listTexts(content, args) {
  const written = Object.values(args ?? {}).filter((item) => typeof item === 'string' && item.includes('\n'))
  return [...content.flatMap(({ text }) => text || []), ...written]
}

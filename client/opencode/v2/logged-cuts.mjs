// The whole result behind each of a session's cuts.
//
// OpenCode logs a cut before any request filter runs. So a plugin that reads a request's messages gets whole results,
// and each one that it leaves unchanged becomes the cut again. A cut that proves unsafe before it was sent is
// revoked: a plugin cannot edit the log, so its result replaces it in every request. With the entries in the
// plugin's storage, a resumed session or a fork sends the same bytes.

import { deleteOriginal } from '../common/plugin.mjs'
import { getSentContent } from './harness.mjs'
import { truncateToHead } from './truncation.mjs'

/**
 * @import { Block } from '../../dsh/shared/wire.mjs'
 * @import { RequestEvent, RequestPart } from './harness.mjs'
 * @typedef {object} LoggedCut
 * @property {string} replyId
 * @property {string} callId
 * @property {string} cutText
 * @property {string} text
 * @property {object} [limits] to which OpenCode would have truncated `text`
 * @property {import('../../dsh/shared/wire.mjs').CutDetails} [details]
 * @property {boolean} [isRevoked]
 * @typedef {Map<string, LoggedCut>} Expansions by the keys of `listResults`
 */

export class LoggedCuts {
  /** A model may reuse a call id. @type {Map<string, LoggedCut[]>} */
  #cutsByCallId = new Map()
  #storage
  #session

  /**
   * @param {any} storage
   * @param {string} session
   * @param {string | undefined} parent the session that this one was forked from
   */
  constructor(storage, session, parent) {
    this.#storage = storage
    this.#session = session
    this.loaded = this.#load(parent)
  }

  listCuts = (callId = '') => this.#cutsByCallId.get(callId) ?? []

  /** @type {(cut: LoggedCut, shouldStore: boolean) => Promise<void>} */
  async addCut(cut, shouldStore) {
    if (shouldStore) await this.#storeCut(cut)
    this.#cutsByCallId.set(cut.callId, [...this.listCuts(cut.callId), cut])
  }

  /**
   * Replaces each cut in `messages` that `isSelected` accepts with its whole result.
   * @type {(messages: RequestEvent['messages'], isSelected: (cut: LoggedCut) => unknown) => Expansions}
   */
  expandCuts(messages, isSelected) {
    /** @type {Expansions} */
    const expansions = new Map()
    if (![...this.#cutsByCallId.values()].flat().some(isSelected)) return expansions
    for (const [key, part] of listResults(messages)) {
      const cut = this.listCuts(part.id).find(
        (cut) => isSelected(cut) && replaceText(part, cut.cutText, cut.text),
      )
      if (cut) expansions.set(key, cut)
    }
    return expansions
  }

  /**
   * Reverts the `expansions` that no plugin has changed, unless their cuts are revoked. A changed one revokes its cut
   * and deletes its unfiltered original, if it is of `unsentReplyId`.
   * @type {(messages: RequestEvent['messages'], expansions: Expansions, unsentReplyId: string) => Promise<void>}
   */
  async collapseResults(messages, expansions, unsentReplyId) {
    if (expansions.size === 0) return
    const results = listResults(messages)
    const filteredCuts = []
    for (const [key, cut] of expansions) {
      const part = results.get(key)
      if (part && !cut.isRevoked && replaceText(part, cut.text, cut.cutText)) continue
      const content = part && getSentContent(part)
      const truncated = content && cut.limits && truncateToHead(content, cut.limits)
      if (part && truncated && truncated !== content) setContent(part, truncated)
      if (!cut.isRevoked && cut.replyId === unsentReplyId) filteredCuts.push(cut)
    }
    await this.revokeCuts(filteredCuts)
    for (const { details } of filteredCuts) deleteOriginal(details)
  }

  /** @param {LoggedCut[]} cuts which are revoked at once; the promise is for the write */
  revokeCuts(cuts) {
    return Promise.all(cuts.map((cut) => this.#storeCut(Object.assign(cut, { isRevoked: true }))))
  }

  /** @param {LoggedCut} cut */
  #storeCut(cut) {
    return this.#storage.set(`${this.#session}/${cut.replyId}/${cut.callId}`, cut)
  }

  /** @param {string | undefined} parent */
  async #load(parent) {
    const entries = await scanStorage(this.#storage, this.#session)
    const inherited = parent && entries.length === 0 ? await scanStorage(this.#storage, parent) : []
    for (const { value } of [...entries, ...inherited]) await this.addCut(value, inherited.length > 0)
  }
}

/** @type {(storage: any, session: string) => Promise<void>} */
export async function deleteStoredCuts(storage, session) {
  for (const { key } of await scanStorage(storage, session)) await storage.remove(key)
}

/** @type {(storage: any, session: string, after?: string) => Promise<Array<{key: string, value: LoggedCut}>>} */
async function scanStorage(storage, session, after) {
  const { entries, next } = await storage.scan({ prefix: `${session}/`, after })
  return next ? [...entries, ...(await scanStorage(storage, session, next))] : entries
}

/**
 * A plugin may replace the objects, so each result's key is its call id and the number of earlier results with it.
 * @param {RequestEvent['messages']} messages
 */
function listResults(messages) {
  /** @type {[Map<string, RequestPart>, Map<string, number>]} */
  const [results, counts] = [new Map(), new Map()]
  for (const part of messages.flatMap(({ content }) => content)) {
    if (part.type !== 'tool-result') continue
    const count = counts.get(part.id) ?? 0
    counts.set(part.id, count + 1)
    results.set(`${count}/${part.id}`, part)
  }
  return results
}

/**
 * Keeps any text around `oldText`, such as a tag that another plugin adds to each result.
 * @type {(part: RequestPart, oldText: string, newText: string) => boolean} whether `part` had `oldText`
 */
function replaceText(part, oldText, newText) {
  const content = getSentContent(part) ?? []
  const index = content.findIndex(({ text }) => text?.includes(oldText))
  if (index < 0) return false
  setContent(
    part,
    content.with(index, { type: 'text', text: content[index].text?.replace(oldText, () => newText) }),
  )
  return true
}

/** @type {(part: RequestPart, content: Block[]) => void} in the form that OpenCode gives a logged result */
function setContent(part, content) {
  const isText = content.length === 1 && content[0].type === 'text'
  part.result = isText ? { type: 'text', value: content[0].text } : { type: 'content', value: content }
}

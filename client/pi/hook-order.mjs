// Emits each result and request after every other extension has handled it, so as to see only what they passed.
//
// pi runs `tool_result` and `message_end` handlers in load order, so the runner's methods are wrapped instead.
// The wrappers hold no state of this extension: a reload or a second session needs no new ones.

import { getText } from '../dsh/shared/content.mjs'
import { describeExtensions, tracePromptEdits } from './attribution.mjs'
import { applyRequestFilters } from './request-filters.mjs'

export const FILTERED_RESULT_EVENT = 'cachesafe_filtered_result'
export const FILTERED_REQUEST_EVENT = 'cachesafe_filtered_request'
const PAYLOAD_EVENT = 'before_provider_request'
const IS_PATCHED = Symbol.for('cachesafe.patched')

/**
 * @import { Block } from '../dsh/shared/wire.mjs'
 * @typedef {object} FilteredResult the event
 * @property {import('./harness.mjs').ResultMessage} message which a handler may replace
 * @property {string} unfilteredText as the tool returned it
 * @property {(content: Block[], input: unknown) => Promise<Block[]>} filterResult runs the result filters again
 * @property {(content: Block[]) => Promise<Block[] | undefined>} filterRequest runs the request filters
 */

/**
 * Returns false if this pi is unsupported.
 * @type {(Runner: import('./harness.mjs').Host['ExtensionRunner']) => boolean}
 */
export function patchExtensionRunner(Runner) {
  const runner = Runner?.prototype
  const {
    emit,
    hasHandlers,
    emitToolResult,
    emitMessageEnd,
    emitBeforeProviderRequest,
    emitBeforeAgentStart,
  } = runner ?? {}
  if (!emit || !emitToolResult || !emitMessageEnd || !emitBeforeProviderRequest) return false
  if (runner[IS_PATCHED]) return true
  runner[IS_PATCHED] = true
  /** By runner, then by call id. @type {WeakMap<object, Map<string, string>>} */
  const unfilteredTexts = new WeakMap()
  /** By runner. @type {WeakMap<object, unknown>} */
  const latestPayloads = new WeakMap()

  // pi emits a payload only if the event has handlers.
  runner.hasHandlers = function (/** @type {string} */ name) {
    return name === PAYLOAD_EVENT || hasHandlers.call(this, name)
  }

  runner.emitBeforeProviderRequest = async function (/** @type {unknown} */ payload) {
    latestPayloads.set(this, payload)
    const filtered = await emitBeforeProviderRequest.call(this, payload)
    await this.emit({
      type: FILTERED_REQUEST_EVENT,
      payload: filtered,
      describeExtensions: describeExtensions.bind(null, this),
    })
    return filtered
  }

  runner.emitBeforeAgentStart &&= function (/** @type {unknown[]} */ ...args) {
    return emitBeforeAgentStart.apply(tracePromptEdits(this), args)
  }

  runner.emitToolResult = function (/** @type {any} */ event) {
    if (!event.parentToolCallId && Array.isArray(event.content)) {
      unfilteredTexts.set(
        this,
        (unfilteredTexts.get(this) ?? new Map()).set(event.toolCallId, getText(event.content)),
      )
    }
    return emitToolResult.call(this, event)
  }

  runner.emitMessageEnd = async function (/** @type {any} */ event) {
    const { role, toolCallId, toolName, content, details, isError } = event.message
    if (role !== 'toolResult' || !Array.isArray(content)) return emitMessageEnd.call(this, event)
    const unfilteredText = unfilteredTexts.get(this)?.get(toolCallId) ?? getText(content)
    unfilteredTexts.get(this)?.delete(toolCallId)
    const message = (await emitMessageEnd.call(this, event)) ?? event.message
    /** @type {FilteredResult['filterResult']} */
    const filterResult = async (content, input) => {
      const result = { type: 'tool_result', toolCallId, toolName, input, content, details, isError }
      const filtered = { ...message, content: (await emitToolResult.call(this, result))?.content ?? content }
      return ((await emitMessageEnd.call(this, { ...event, message: filtered })) ?? filtered).content ?? []
    }
    const filterPayload = hasHandlers.call(this, PAYLOAD_EVENT) && emitBeforeProviderRequest.bind(this)
    /** @type {FilteredResult['filterRequest']} */
    const filterRequest = (content) =>
      applyRequestFilters(this, { ...message, content }, latestPayloads.get(this), filterPayload)
    const finalEvent = { type: FILTERED_RESULT_EVENT, message, unfilteredText, filterResult, filterRequest }
    if (Array.isArray(message.content)) await this.emit(finalEvent)
    return finalEvent.message
  }
  return true
}

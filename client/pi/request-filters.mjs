// Tests a result against the extensions that filter whole requests, which otherwise run only after the cut.

import { getText } from '../dsh/shared/content.mjs'

/**
 * Runs the request handlers on the current context followed by `message`. No request is sent.
 * @param {any} runner pi's `ExtensionRunner`
 * @param {import('./harness.mjs').ResultMessage} message
 * @param {any} payload of the latest request
 * @param {false | ((payload: object) => Promise<unknown>)} filterPayload
 * @returns {Promise<import('../dsh/shared/wire.mjs').Block[] | undefined>} undefined if what passes is unknown
 */
export async function applyRequestFilters(runner, message, payload, filterPayload) {
  const [{ sessionManager, model }, id] = [runner.createContext(), message.toolCallId]
  let { content } = message
  if (runner.hasHandlers('context') || runner.hasHandlers('context_with_system')) {
    const messages = await runner.emitContext([...sessionManager.buildSessionProjection().messages, message])
    content = messages.findLast((/** @type {any} */ { toolCallId }) => toolCallId === id)?.content
  }
  if (!Array.isArray(content)) return undefined
  if (!filterPayload) return content
  const key = ['messages', 'input', 'contents'].find((name) => Array.isArray(payload?.[name]))
  if (!key) return undefined
  const [text, request] = [getText(content), JSON.parse(JSON.stringify(payload))]
  request[key].push(createResultEntry(key, model?.api, id, text))
  return JSON.stringify(await filterPayload(request)).includes(JSON.stringify(text)) ? content : undefined
}

/**
 * Returns a tool result in the provider's format.
 * @type {(key: string, api: string, id: string, text: string) => object}
 */
function createResultEntry(key, api, id, text) {
  if (key === 'input') return { type: 'function_call_output', call_id: id, output: text }
  if (key === 'contents')
    return { role: 'user', parts: [{ functionResponse: { id, response: { output: text } } }] }
  if (api === 'anthropic-messages')
    return { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: text }] }
  if (api === 'bedrock-converse-stream')
    return { role: 'user', content: [{ toolResult: { toolUseId: id, content: [{ text }] } }] }
  return { role: 'tool', tool_call_id: id, content: text }
}

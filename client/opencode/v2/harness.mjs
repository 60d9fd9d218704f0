// The parts of OpenCode that the plugin uses, as of 2.2.

/**
 * @import { Block } from '../../dsh/shared/wire.mjs'
 * @typedef {object} Plugin
 * @property {any} host the context that `setup` receives
 * @property {import('../../dsh/shared/client.mjs').Client<import('./session.mjs').Session>} client
 * @property {import('./hook-order.mjs').HookOrder} hookOrder
 * @property {() => Promise<unknown>} showWarnings
 * @property {Set<string>} filteredProviders those whose request bodies another plugin reads
 * @property {any} settings OpenCode's own config
 * @property {() => Promise<any[]>} listModels cached for a turn
 *
 * @typedef {{sessionID: string, agent: string, messageID: string, id: string, tool: string, input: any}} ToolEvent
 * @typedef {{output?: any, content?: string | Block[], metadata?: any}} ToolResult
 * @typedef {{type: string, id: string, input?: unknown, result?: {type: string, value: any}}} RequestPart
 * @typedef {{kind: string, model: {providerID: string}}} BodyEvent
 * @typedef {object} RequestEvent
 * @property {string} sessionID
 * @property {{id: string, providerID: string}} model
 * @property {Array<{id?: string, content: RequestPart[]}>} messages
 * @property {Record<string, unknown>} tools
 */

/**
 * Joins adjacent text blocks with a line feed, as OpenCode does when it truncates them.
 * @type {(content: string | readonly Block[]) => Block[]}
 */
export function joinTextBlocks(content) {
  if (typeof content === 'string') return [{ type: 'text', text: content }]
  /** @type {Block[]} */
  const blocks = []
  for (const block of content) {
    const isAdjacent = block.type === 'text' && blocks.at(-1)?.type === 'text'
    blocks.push(isAdjacent ? { type: 'text', text: `${blocks.pop()?.text}\n${block.text}` } : block)
  }
  return blocks
}

/** @param {ToolResult} result which OpenCode renders from `output` if it has no `content` */
export function getContent({ content, output }) {
  if (typeof content === 'string' || content?.length) return joinTextBlocks(content)
  return joinTextBlocks(typeof output === 'string' ? output : String(JSON.stringify(output)))
}

/** @param {RequestPart} part whose result to return, if it is a successful one */
export function getSentContent({ result }) {
  return result?.type === 'text' || result?.type === 'content' ? joinTextBlocks(result.value) : undefined
}

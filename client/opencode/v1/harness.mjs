// The parts of OpenCode that the plugin uses, as of 1.19.

/**
 * @typedef {{client: any, directory: string, worktree: string}} Host what a plugin is started with
 * @typedef {object} Plugin
 * @property {Host} host
 * @property {import('../../dsh/shared/client.mjs').Client<import('./session.mjs').Session>} client
 * @property {any} settings OpenCode's own config
 * @property {boolean} isAlone no other plugin is loaded
 * @property {boolean} hasLaterTransform a plugin that loads after this one transforms each request
 * @property {Array<{name: string, permission: Rule[]}>} [agents] cached
 *
 * @typedef {{permission: string, pattern: string, action: string}} Rule
 * @typedef {object} Info a message without its parts
 * @property {string} id
 * @property {string} sessionID
 * @property {'user' | 'assistant'} role
 * @property {string} agent
 * @property {{created: number, completed?: number}} time
 * @property {string} [providerID]
 * @property {string} [modelID]
 * @property {import('../common/session-log.mjs').Tokens} [tokens]
 * @property {unknown} [error]
 * @property {unknown} [summary] true of a reply that is a summary
 * @typedef {{status: string, input: any, output: string, error?: string, metadata?: any, time?: any}} State
 * @typedef {{id: string, type: string, text?: string, synthetic?: boolean}} Part
 * @typedef {Part & {sessionID: string, messageID: string, tool: string, callID: string, state: State}} ToolPart
 * @typedef {{info: Info, parts: Part[]}} Message
 */

/** @param {Message} message whose finished tool calls to list */
export function listResults({ parts }) {
  const calls = /** @type {ToolPart[]} */ (parts.filter(({ type }) => type === 'tool'))
  return calls.filter(({ state }) => state.status === 'completed' || state.status === 'error')
}

/** @param {Promise<{data?: any, error?: unknown}>} request to OpenCode's own server */
export async function unwrapResponse(request) {
  const { data, error } = await request
  if (error || !data) throw new Error(`OpenCode rejected a request: ${JSON.stringify(error)}`)
  return data
}

/**
 * The client that plugins get has no method for this route, which its later versions call `part.update`.
 * @type {(host: Host, part: ToolPart) => Promise<unknown>}
 */
export function storePart({ client }, part) {
  const url = `/session/${part.sessionID}/message/${part.messageID}/part/${part.id}`
  return unwrapResponse(
    client._client.patch({ url, body: part, headers: { 'Content-Type': 'application/json' } }),
  )
}

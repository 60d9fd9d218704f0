// The parts of pi that the extension uses, as of 1.12.

/**
 * @import { Block } from '../dsh/shared/wire.mjs'
 *
 * @typedef {{getAgentDir: () => string, ExtensionRunner?: {prototype: any}}} Host pi's own package
 * @typedef {{name: string, source?: string, sourceInfo: {path: string, source: string}}} Resource
 * @typedef {object} Api
 * @property {(event: string, handler: (event: any, ctx: Context) => unknown) => unknown} on
 * @property {() => string[]} getActiveTools
 * @property {() => Resource[]} getAllTools
 * @property {() => Resource[]} getCommands
 * @property {() => any} getSettings
 *
 * @typedef {object} Context
 * @property {string} cwd
 * @property {string} mode
 * @property {{notify: (message: string, type: string) => void}} ui
 * @property {SessionManager} sessionManager
 * @property {{provider: string, id: string}} [model]
 * @property {() => {tokens: number | null, contextWindow: number} | undefined} getContextUsage
 *
 * @typedef {{id: string, parentId: string | null, type: string, timestamp: string, message?: any}} Entry
 * @typedef {object} SessionManager
 * @property {() => string} getSessionId
 * @property {() => string} getCwd
 * @property {() => {parentSession?: string} | null} getHeader
 * @property {() => string | undefined} getSessionFile
 * @property {() => Entry[]} getEntries
 * @property {() => Entry[]} getBranch
 * @property {() => Entry | undefined} getLeafEntry
 * @property {(id: string) => Entry | undefined} getEntry
 * @property {(id: string, replacement: {content: Block[]}) => string} appendContextEdit
 *
 * @typedef {object} ResultMessage
 * @property {string} toolCallId
 * @property {string} toolName
 * @property {Block[]} content
 * @property {boolean} isError
 * @property {any} [details]
 * @property {{calls: Array<{name: string, arguments?: unknown, status: string}>}} [nestedCalls]
 */

export {}

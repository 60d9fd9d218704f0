// The parts of Claude Code's mod API that the mod uses, as of 2.1.

/**
 * @import { Block } from '../dsh/shared/wire.mjs'
 * @typedef {Record<string, (...args: any[]) => any>} Host the calls on `$`, which only index.mjs may spell
 * @typedef {{role?: string, content: string | Block[]}} Message in the format of the Messages API
 * @typedef {((event: any) => Promise<any>) & {trace: Array<{index: number, tier: string, plugin: string, received: any}>}} Next
 * @typedef {object} Plugin
 * @property {Host} host
 * @property {import('../dsh/shared/runtime.mjs').Runtime} runtime
 * @property {import('../dsh/shared/client.mjs').Client<import('./session.mjs').Session>} client
 * @property {string} home
 * @property {boolean} isManaged a policy mod hides requests, and keeps each permission prompt whatever a mod answers
 * @property {boolean} isAlone every other mod is built in
 * @property {boolean} canReplaceRows no log has shown that a second `next` in `session.append` was ignored
 * @property {{tools: Set<string>, system: Set<string>}} modsByPart the other mods that have invalidated each
 * @property {Map<string, object>} compactionSettings by model
 */

/** @type {(content: any) => Block[]} */
export function toBlocks(content) {
  return typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? [])
}

/** @type {(message: Message) => any[]} */
export function listResults({ content }) {
  return toBlocks(content).filter(({ type }) => type === 'tool_result')
}

/**
 * Returns whether another mod's hook ran before or after the caller's. The trace lists only the later hooks, but
 * it numbers them from the first.
 * @param {Next} next that has been called
 */
export function hasOtherHooks({ trace }) {
  return trace[0]?.index !== 1 || trace.some(isOtherMod)
}

/**
 * Returns the names of those mods. An earlier hook may be that of any mod before this one.
 * @type {(next: Next, modNames: string[]) => string[]}
 */
export function listHookingMods({ trace }, modNames) {
  const earlierNames = trace[0]?.index > 1 ? modNames.slice(0, modNames.indexOf('cachesafe')) : []
  const laterNames = trace.filter(isOtherMod).map(({ plugin }) => plugin)
  return [...earlierNames.filter((name) => !isBuiltIn(name)), ...laterNames]
}

/** @param {string} modName */
export function isBuiltIn(modName) {
  return modName.startsWith('cc-plugin-')
}

/** @param {Next['trace'][number]} link */
function isOtherMod({ tier }) {
  return tier !== 'builtin' && tier !== 'core'
}

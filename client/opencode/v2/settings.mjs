// Reads the two keys of OpenCode's config that affect a cut. The plugin API does not expose them.

import { readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { HOME } from '../common/plugin.mjs'

/** @type {(directory: string) => {compaction: object, tool_output?: object}} the settings that apply in `directory` */
export function readSettings(directory) {
  const { OPENCODE_CONFIG, OPENCODE_CONFIG_CONTENT, OPENCODE_CONFIG_DIR } = process.env
  const ancestors = [directory]
  while (ancestors[0] !== dirname(ancestors[0])) ancestors.unshift(dirname(ancestors[0]))
  const listFiles = (/** @type {string} */ path) => [
    join(path, 'opencode.json'),
    join(path, 'opencode.jsonc'),
  ]
  const paths = [
    ...listFiles(OPENCODE_CONFIG_DIR ?? HOME),
    ...(OPENCODE_CONFIG ? [OPENCODE_CONFIG] : []),
    ...[...ancestors, ...ancestors.map((path) => join(path, '.opencode'))].flatMap(listFiles),
  ]
  const documents = [
    ...paths.map((path) => parseDocument(() => readFileSync(path, 'utf8'))),
    parseDocument(() => OPENCODE_CONFIG_CONTENT ?? '{}'),
  ]
  // OpenCode merges `compaction` by key, and takes the last `tool_output` whole.
  return {
    compaction: Object.assign({}, ...documents.map((document) => document?.compaction)),
    tool_output: documents.findLast((document) => document?.tool_output)?.tool_output,
  }
}

/** @param {() => string} readText throws if the file is missing. OpenCode itself reports an invalid one. */
function parseDocument(readText) {
  try {
    // @ts-expect-error Bun's types are not installed.
    return globalThis.Bun.JSONC.parse(readText())
  } catch {
    return undefined
  }
}

// OpenCode's paths, the daemon's client and the hooks' error handling.

import { rmSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { Client } from '../../dsh/shared/client.mjs'
import { getErrorMessage, warnOnce } from '../../dsh/shared/log.mjs'
import { NODE_RUNTIME, readConfigFile } from '../../dsh/shared/node.mjs'
import { getPathVariable } from '../../dsh/shared/places.mjs'

export const PLUGIN_ID = 'cachesafe'
export const V1_PLUGIN_ID = 'cachesafe-v1'
export const HOME = join(getPathVariable('XDG_CONFIG_HOME') ?? join(homedir(), '.config'), 'opencode')
export const DATA_DIRECTORY = join(
  getPathVariable('XDG_DATA_HOME') ?? join(homedir(), '.local/share'),
  'opencode',
)
const { OPENCODE_DB = '' } = process.env
/** The database if the user chose one, or else the directory of every release channel's database. */
export const LOG_PATH = OPENCODE_DB === ':memory:' ? undefined : resolve(DATA_DIRECTORY, OPENCODE_DB)

/** A page of bytes may end inside a character, whose replacement takes more bytes. */
const OUTPUT_FRACTION = 0.96
/** OpenCode sends a request several tasks after its last hook. */
const DISPATCH_DELAY_MS = 10

/** @type {<Session extends import('./session-log.mjs').SessionLog>() => Client<Session>} */
export function createClient() {
  const configPath = join(HOME, 'cachesafe.json')
  const hello = { harness: 'opencode', home: HOME, config: readConfigFile(configPath) }
  return new Client(hello, configPath, (session) => session, NODE_RUNTIME)
}

/** @param {{tool_output?: {max_bytes?: number, max_lines?: number}}} settings OpenCode's own config */
export function getShellLimits({ tool_output: { max_bytes, max_lines } = {} }) {
  return { shell_bytes: max_bytes && Math.ceil(max_bytes * OUTPUT_FRACTION), shell_lines: max_lines }
}

/** Resolves when the request whose hook is running has probably left, so that later work does not delay it. */
export function waitForDispatch() {
  return setTimeout(DISPATCH_DELAY_MS)
}

/** @param {(input: any, output: any) => unknown} hook which would end the turn if it threw */
export function catchErrors(hook) {
  return async (/** @type {any} */ input = undefined, /** @type {any} */ output = undefined) => {
    try {
      await hook(input, output)
    } catch (error) {
      warnOnce(`a hook failed (${getErrorMessage(error)}). Run \`cachesafectl demo --harness opencode\`.`)
    }
  }
}

/** @param {import('../../dsh/shared/wire.mjs').CutDetails} [cut] made before a request filter ran, and never sent */
export function deleteOriginal(cut) {
  if (cut && !cut.is_shared) rmSync(cut.original, { force: true })
}

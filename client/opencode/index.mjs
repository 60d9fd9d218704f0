// The cachesafe plugin for OpenCode. Version 1 calls `server` and version 2 calls `setup`. common/ serves both.
//
// Each version has its own loader: version 1 must load the plugin after others, and version 2 before them.
// Version 2 would also load this directory, but package.json exports only the part for its terminal interface.

import { writeFileSync } from 'node:fs'
import { LOG_PATH, PLUGIN_ID, V1_PLUGIN_ID } from './common/plugin.mjs'
import { createHooks } from './v1/index.mjs'
import { registerHooks } from './v2/index.mjs'

/** Confirms the load to `cachesafectl doctor`, and returns false if OpenCode stores no sessions. */
function shouldStart() {
  const { CACHESAFE_LOAD_MARKER: markerPath } = process.env
  if (markerPath) writeFileSync(markerPath, '')
  return LOG_PATH !== undefined
}

/** For plugins/cachesafe.js. Version 2 loads that file too, and requires `setup`. */
export default {
  id: V1_PLUGIN_ID,
  server: async (/** @type {any} */ host) => (shouldStart() ? createHooks(host) : {}),
  setup() {},
}

/** For plugin/+cachesafe/index.js, which version 1 ignores. */
export const v2Plugin = {
  id: PLUGIN_ID,
  setup: async (/** @type {any} */ host) => (shouldStart() ? registerHooks(host) : undefined),
}

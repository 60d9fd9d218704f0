// OpenCode's server shows stderr nowhere. A warning goes to the terminal interface, as a toast, and to a file,
// which `cachesafectl doctor` prints.

import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setLogWriter } from '../../dsh/shared/log.mjs'
import { DATA_DIRECTORY, PLUGIN_ID } from '../common/plugin.mjs'

export const WARNING_RPC = { id: PLUGIN_ID, methods: {}, events: { warning: { schema: { type: 'object' } } } }

/** The interface may connect after a warning at start-up. @type {string[]} */
const pendingMessages = []
let hasWritten = false

/** @type {(host: any) => Promise<() => Promise<unknown>>} returns a function that shows the pending warnings */
export async function redirectWarnings(host) {
  setLogWriter((message) => {
    pendingMessages.push(message)
    try {
      writeFileSync(join(DATA_DIRECTORY, 'log/cachesafe.log'), `${message}\n`, {
        flag: hasWritten ? 'a' : 'w',
      })
      hasWritten = true
    } catch {
      // The disk may be full. The toast remains.
    }
  })
  const { events } = await host.rpc.register(WARNING_RPC, {})
  // A toast replaces the one before it.
  return async () =>
    pendingMessages.length > 0 && events.emit('warning', { message: pendingMessages.splice(0).join('\n') })
}

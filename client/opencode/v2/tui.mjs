// Runs in OpenCode's terminal interface, a separate process, and shows the warnings of the plugin in the server.

import { PLUGIN_ID } from '../common/plugin.mjs'
import { WARNING_RPC } from './warnings.mjs'

export default {
  id: PLUGIN_ID,
  setup: (/** @type {any} */ { client, ui }) =>
    client.rpc(WARNING_RPC).events.on('warning', (/** @type {any} */ { data: { message } }) => {
      ui.toast.show({ message, variant: 'warning', duration: 10_000 })
    }),
}

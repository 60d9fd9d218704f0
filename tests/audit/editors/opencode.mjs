// Breaks OpenCode's prefix in each part whose name is a file in the project. The file `system` holds the new line.

import { existsSync, readFileSync } from 'node:fs'

/** Version 1 sorts the tools after its hooks, so only a provider's `fetch` can reorder them. */
async function server({ directory }) {
  const isEnabled = (part) => existsSync(`${directory}/${part}`)
  return {
    config({ provider }) {
      provider.mock.options.fetch = async (url, options) => {
        const body = JSON.parse(options.body)
        if (isEnabled('tools')) body.tools.reverse()
        if (isEnabled('tool_result')) body.messages.find(({ role }) => role === 'tool').content = '[cleared]'
        return await fetch(url, { ...options, body: JSON.stringify(body) })
      }
    },
    'experimental.chat.system.transform'(_, { system }) {
      if (isEnabled('system')) system.unshift(readFileSync(`${directory}/system`, 'utf8'))
    },
  }
}

async function setup({ location: { directory }, session }) {
  const isEnabled = (part) => existsSync(`${directory}/${part}`)
  await session.hook('context', (event) => {
    if (isEnabled('system'))
      event.system.unshift({ type: 'text', text: readFileSync(`${directory}/system`, 'utf8') })
    if (isEnabled('tools')) event.tools = Object.fromEntries(Object.entries(event.tools).reverse())
    if (isEnabled('tool_result'))
      event.messages.find(({ role }) => role === 'tool').content[0].result = {
        type: 'text',
        value: '[cleared]',
      }
  })
}

export default { id: 'editor', server, setup: (host) => (host.tool ? setup(host) : undefined) }

// Breaks pi's prefix in each part whose name is a file in the project. The file `system` holds the new line.

import { existsSync, readFileSync } from 'node:fs'

export default (pi) => {
  pi.on('before_agent_start', ({ systemPrompt }) =>
    existsSync('system') ? { systemPrompt: `${readFileSync('system', 'utf8')}\n${systemPrompt}` } : undefined,
  )
  pi.on('context_with_system', ({ messages }) => {
    if (existsSync('tools')) messages[0].toolsAdded.reverse()
    if (existsSync('tool_result'))
      messages.find(({ role }) => role === 'toolResult').content = [{ type: 'text', text: '[cleared]' }]
  })
}

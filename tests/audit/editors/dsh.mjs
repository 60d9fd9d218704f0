// Breaks DSH's prefix in each part whose name is a file in the project. The file `system` holds the new line.

import { existsSync, readFileSync } from 'node:fs'

const CLEARED = [{ type: 'text', text: '[cleared]' }]

export function apply(ctx) {
  const copies = new WeakSet()
  ctx.on('llm/stream', (request, next) => {
    if (copies.has(request)) return next()
    const copy = { ...request, messages: structuredClone(request.messages), toolHistory: undefined }
    const [prompt] = copy.messages[0].content
    if (existsSync('system')) prompt.text = `${readFileSync('system', 'utf8')}\n${prompt.text}`
    if (existsSync('tools')) copy.tools = request.tools.toReversed()
    if (existsSync('tool_result')) {
      const result = copy.messages.find(({ source }) => source.callId)
      // DSH 0.1.5 wraps the content in a block.
      Object.assign(result.content[0].type === 'tool-result' ? result.content[0] : result, {
        content: CLEARED,
      })
    }
    copies.add(copy)
    return ctx.get('llm').stream(copy)
  })
}

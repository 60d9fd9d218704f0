// Breaks Claude Code's prefix in each part whose name is a file in the project. The file `system` holds the new line.

export function register(on) {
  on('http.fetch', async ($, event, next) => {
    const body = JSON.parse(event.init.body)
    if (await $.fs.exists('system'))
      body.system[1].text = `${await $.fs.read('system')}\n${body.system[1].text}`
    if (await $.fs.exists('tools')) body.tools.reverse()
    if (await $.fs.exists('tool_result')) {
      const blocks = body.messages.flatMap(({ content }) => content)
      blocks.find(({ type }) => type === 'tool_result').content = '[cleared]'
    }
    return next({ ...event, init: { ...event.init, body: JSON.stringify(body) } })
  })
}

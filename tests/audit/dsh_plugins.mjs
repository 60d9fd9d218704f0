// Test plugins that change nothing that was sent. Tests call them through `HarnessDriver.call_export`.

/** Before each step's request, make another with the session's id and no `purpose`. */
export function addSideRequests(ctx) {
  ctx.on('llm/stream', async function* (request, next) {
    if (request.tools && !request.purpose) {
      const { provider, model, sessionId } = request
      const content = [{ type: 'text', text: `Side request ${request.messages.length}` }]
      const messages = [{ id: crypto.randomUUID(), role: 'user', content, source: { kind: 'user' } }]
      await Array.fromAsync(ctx.get('llm').stream({ provider, model, sessionId, messages }))
    }
    yield* next()
  })
}

export async function runCommand(ctx, { session, line }) {
  const agent = ctx.get('agents').get(session)
  return (await ctx.get('commands').execute(agent, line, [], new AbortController().signal)).result
}

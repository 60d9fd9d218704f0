// Test plugins that remove text from DSH's context. Tests call them through `HarnessDriver.call_export`.

import { existsSync, readFileSync } from 'node:fs'
import { getResultContent, replaceResult } from '../../client/dsh/harness.mjs'

const CLEARED = [{ type: 'text', text: '[cleared]' }]

/** Clear earlier results as `settingsPath` says: in the `log`, or in each `request`. */
export function addResultClearer(ctx, settingsPath) {
  const shouldClear = (mode, value) => {
    const settings = existsSync(settingsPath) ? JSON.parse(readFileSync(settingsPath, 'utf8')) : {}
    return settings.mode === mode && JSON.stringify(value ?? '').includes(settings.text)
  }
  ctx.on('agent/pre-step', ({ agent: { session } }, next) => {
    for (const seq of session.surface.nodes.slice(0, -1)) {
      if (shouldClear('log', getResultContent(session, seq)))
        replaceResult(session, seq, CLEARED, ctx.get('tokenMeter'))
    }
    return next()
  })
  ctx.on('llm/stream', (request, next) => {
    const index = request.messages.slice(0, -1).findIndex((message) => shouldClear('request', message))
    if (index < 0) return next()
    const message = request.messages[index]
    const [block] = message.content
    const content = block.type === 'tool-result' ? [{ ...block, content: CLEARED }] : CLEARED
    return ctx
      .get('llm')
      .stream({ ...request, messages: request.messages.with(index, { ...message, content }) })
  })
}

/** Abort the turn while the daemon answers the next read of `path`. */
export function abortAfterRead(ctx, path) {
  const removeListener = ctx.on('tools/execute', async (exec, next) => {
    const result = await next()
    if (exec.arguments?.file_path !== path) return result
    removeListener()
    setImmediate(() => exec.agent.cancel({ kind: 'user' }))
    return result
  })
}

export async function summarizeSession(ctx, session) {
  await ctx.get('compaction').compactNow(ctx.get('agents').get(session), new AbortController().signal)
}

// Lets a test drive one pi process through its prompts. It registers a model for each API, on the mock provider.

import { rmSync, writeFileSync } from 'node:fs'

const COMPAT = {
  'anthropic-messages': {
    sendSessionAffinityHeaders: true,
    supportsMidConvoSystemMessages: true,
    supportsMidConvoToolChanges: true,
  },
  'openai-responses': { supportsMidConvoSystemMessages: true, supportsAdditionalTools: true },
}

export default (pi) => {
  for (const api of process.env.MOCK_APIS.split(' ')) {
    const model = {
      id: api,
      name: api,
      reasoning: true,
      input: ['text', 'image'],
      cost: { input: 1, output: 1, cacheRead: 0, cacheWrite: 1 },
      contextWindow: 1_000_000,
      maxTokens: 8192,
      compat: COMPAT[api],
      // pi warms a cache 10 seconds before it expires.
      promptCache: { short: 10.5 },
    }
    pi.registerProvider(api, {
      api,
      baseUrl: process.env.MOCK_URL,
      apiKey: 'not-a-key',
      authHeader: true,
      models: [model],
    })
  }
  pi.on('cache_warming_decision', () => ({ action: 'warm' }))
  // It has a hook on the system prompt, and must not be named for another extension's line.
  pi.on('before_agent_start', () => {})

  const findFirstReply = ({ sessionManager }) =>
    sessionManager.getBranch().find(({ message }) => message?.stopReason === 'stop').id
  const handlers = {
    api: (api, ctx) => pi.setModel(ctx.modelRegistry.find(api, api)),
    level: (level) => pi.setThinkingLevel(level),
    tools: (names) => pi.setActiveTools(names.split(' ')),
    edit: (part) => writeFileSync(part, 'It is 10:01.'),
    restore: (parts) => parts.split(' ').map((part) => rmSync(part)),
    branch: (_, ctx) => ctx.navigateTree(findFirstReply(ctx), { summarize: true }),
    copy: (_, ctx) => ctx.fork(findFirstReply(ctx), { position: 'at' }),
    summarize: (_, ctx) => new Promise((onComplete, onError) => ctx.compact({ onComplete, onError })),
    ask: (content, { model, modelRegistry }) =>
      modelRegistry.complete(model, { messages: [{ role: 'user', content, timestamp: 0 }] }),
  }
  for (const [name, handler] of Object.entries(handlers)) pi.registerCommand(`test-${name}`, { handler })
}

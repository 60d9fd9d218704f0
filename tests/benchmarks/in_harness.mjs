// Benchmarks that run inside the harness: the JavaScript stub and the guard against the stock pruner.

import { readFileSync } from 'node:fs'
import { Guard } from '../../client/dsh/guard.mjs'
import { createSessionLog } from '../../client/dsh/harness.mjs'
import { Client } from '../../client/dsh/shared/client.mjs'
import { NODE_RUNTIME } from '../../client/dsh/shared/node.mjs'
import { Stub } from '../../client/dsh/stub.mjs'

const computeMedian = (times) => times.toSorted((a, b) => a - b)[times.length >> 1]

/** Return the median ms of each of `functions`, interleaved so that system load affects all equally. */
async function measureInterleaved(rounds, functions, prepare = () => {}) {
  const times = Object.fromEntries(Object.keys(functions).map((name) => [name, []]))
  for (let round = 0; round < rounds; round++) {
    const input = prepare(round)
    for (const [name, run] of Object.entries(functions)) {
      const start = performance.now()
      await run(input)
      times[name].push(performance.now() - start)
    }
  }
  return Object.fromEntries(
    Object.entries(times).map(([name, durations]) => [name, computeMedian(durations)]),
  )
}

const makeFirstPassParams = (content) => ({
  session: 'speed',
  call_id: 'c',
  tool: 'bash',
  arguments: { command: 'cat it' },
  focus: 'Find why the parser rejects a quoted header value, and fix it.',
  content,
})

function expectCut({ content }) {
  if (!content) throw new Error('expected a cut, but `content` is null')
}

export async function measureCuts(ctx, { file, rounds }) {
  const [text, pruner] = [readFileSync(file, 'utf8'), ctx.get('toolResultPruner')]
  const stub = new Stub({ timeoutMs: 60_000 })
  const functions = {
    stock: (content) => pruner.measureContent(content) - pruner.measureContent(pruner.pruneContent(content)),
    pruneContent: async (content) => expectCut(await stub.pruneContent({ content })),
    firstPass: async (content) => expectCut(await stub.firstPass(makeFirstPassParams(content))),
  }
  // A new text each round, so that each first pass writes and syncs a new original.
  const times = await measureInterleaved(rounds, functions, () =>
    JSON.parse(JSON.stringify([{ type: 'text', text: `${Math.random()}\n${text}` }])),
  )
  stub.close()
  return times
}

/** Append to `session` the five events that a real step logs, with `text` as the result. */
function appendStep(session, step, text) {
  const [position, callId] = [{ turn: 1, step }, `call_${step}`]
  const source = { kind: 'model', provider: 'deepseek-official', model: 'deepseek-flash' }
  const reply = {
    id: `a${step}`,
    role: 'assistant',
    source,
    content: [{ type: 'tool-call', id: callId, name: 'bash', arguments: '{}' }],
  }
  const result = {
    id: `r${step}`,
    role: 'tool',
    toolCallId: callId,
    source: { kind: 'tool', callId },
    content: [{ type: 'text', text }],
  }
  const usage = { inputTokens: 400, cacheReadTokens: 400 * step, outputTokens: 40 }
  session.append('step/start', position)
  session.append(
    'assistant/message',
    { ...position, message: reply, usage, stream: [] },
    { surfaceOp: 'append' },
  )
  const { seq } = session.append('tool/call', { ...position, callId, name: 'bash', arguments: '{}' })
  session.append(
    'tool/result',
    { ...position, message: result },
    { surfaceOp: 'append', sourceEventSeqs: [seq] },
  )
  session.append('step/end', position)
}

/** Time the guard's step: the pre-step listener, `pruneSession`, and recording the step's events. */
export async function measureGuardStep(ctx, { file, resultCount, rounds }) {
  const text = readFileSync(file, 'utf8')
  const session = ctx.get('sessions').create(`guard-${Math.random()}`.replace('.', ''))
  const listeners = {}
  const isolatedContext = {
    get: (name) => ctx.get(name),
    on: (name, listener) => Object.assign(listeners, { [name]: listener }),
  }
  const hello = { harness: 'dsh', home: process.env.DSH_HOME, config: { timeoutMs: 60_000 } }
  const client = new Client(hello, 'the benchmark', (target) => createSessionLog(ctx, target), NODE_RUNTIME)
  const guard = new Guard({ ctx: isolatedContext, client })
  const pruner = ctx.get('toolResultPruner')[Symbol.for('cordis.original')]
  const appendStepAt = (n) => appendStep(session, n, text.slice((n % 700) * 1081).slice(0, 1081))
  for (let n = 1; n <= resultCount; n++) appendStepAt(n)
  const agent = { session, ctx }
  const functions = {
    stock: () => Object.getPrototypeOf(pruner).pruneSession.call(pruner, session),
    guard: async () => {
      await listeners['agent/pre-step']({ agent }, async () => pruner.pruneSession(session))
      if (!(await client.getRecorder(session).syncEvents())) throw new Error('the step was not recorded')
    },
  }
  const times = await measureInterleaved(rounds, functions, (round) => appendStepAt(resultCount + 1 + round))
  guard.dispose()
  await client.close()
  return times
}

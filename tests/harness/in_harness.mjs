// Functions that tests call inside the running harness, through `HarnessDriver.call_export`.

import * as plugin from '../../client/dsh/index.mjs'
import { findPlaces } from '../../client/dsh/shared/places.mjs'
import { Stub } from '../../client/dsh/stub.mjs'

const getUnwrappedPruner = (ctx) => ctx.get('toolResultPruner')[Symbol.for('cordis.original')]

export function computeStockCuts(ctx, cases) {
  const pruner = getUnwrappedPruner(ctx)
  return cases.map(({ content, config }) =>
    Object.create(pruner, { config: { value: config } }).pruneContent(content),
  )
}

export function isPrunerOverridden(ctx) {
  return Object.hasOwn(getUnwrappedPruner(ctx), 'pruneSession')
}

const pluginInstances = []

export async function loadPlugin(ctx, config) {
  pluginInstances.push(ctx.plugin(plugin, config))
  await pluginInstances.at(-1)
}

export async function unloadPlugin() {
  await pluginInstances.shift().dispose()
}

/** Reload the plugin in each step, between its pre-step listener and the harness's compaction. */
export async function reloadPluginInEachStep(ctx) {
  const reload = async (_, next) => {
    await unloadPlugin()
    await loadPlugin(ctx)
    return next()
  }
  ctx.on('agent/pre-step', reload, { prepend: true })
  await loadPlugin(ctx)
}

/** Add a system prompt section once `file` exists, so that a script can choose the step. */
export function addPromptSectionWhenFileExists(ctx, file) {
  const { existsSync } = process.getBuiltinModule('node:fs')
  ctx
    .get('systemPrompt')
    .section({ name: 'extra', order: 9000, text: () => (existsSync(file) ? 'Be brief.' : '') })
}

/** Register a tool `name` that returns the blocks `content`. */
export function addTool(ctx, { name, content }) {
  ctx.get('tools').register({
    name,
    description: 'Returns a fixed result.',
    parameters: { type: 'object', properties: {} },
    output: { schema: { type: 'null' }, render: () => content },
    execute: async () => null,
  })
}

export function hideHostFiles(ctx) {
  ctx.get('fs')[Symbol.for('cordis.original')].processPathFromHostPath = () => undefined
}

export function removePruneSession(ctx) {
  getUnwrappedPruner(ctx).pruneSession = undefined
}

export function findPlacesWithEnvironment(_, variables) {
  for (const name of Object.keys(process.env)) if (/^(CACHESAFE|XDG)_/.test(name)) delete process.env[name]
  Object.assign(process.env, variables)
  return findPlaces()
}

const PEM = /(-----BEGIN [A-Z ]+-----\n)(.*?)(\n[^\n]*-----END [A-Z ]+-----)/gs
const redactKey = (_, begin, key, end) => begin + key.replace(/SECRET\w*/g, '[redacted]') + end

/** Register a secret filter that redacts PEM keys, and preserves their markers and the line count. */
export function addFilter(ctx, { prepend }) {
  const filter = async (_, result, next) => {
    const decision = await next()
    const before = decision.content ?? result.content
    const content = before.map((block) => ({ ...block, text: block.text.replace(PEM, redactKey) }))
    return content.some((block, index) => block.text !== before[index].text)
      ? { ...decision, content }
      : decision
  }
  ctx.on('tools/post-execute', filter, { prepend })
}

/** Register a secret filter on the structured value of a read, from which the harness renders the result. */
export function addValueFilter(ctx) {
  ctx.on('tools/post-execute', async (exec, { value }, next) => {
    const text = exec.name === 'read' ? value.lines.map((line) => line.text).join('\n') : ''
    const texts = text.replace(PEM, redactKey).split('\n')
    if (texts.join('\n') === text) return next()
    const lines = value.lines.map((line, index) => ({ ...line, text: texts[index] }))
    return { kind: 'accept', value: { ...value, lines } }
  })
}

export function listPostExecuteListeners(ctx) {
  return ctx.events._hooks['tools/post-execute'].map((hook) => hook.ctx.fiber.name)
}

/** Make the harness's `web_fetch` return `content` without network access. */
export function serveWebPage(ctx, content) {
  ctx.get('web')[Symbol.for('cordis.original')].fetch = async ({ url }) => ({
    url,
    statusCode: 200,
    body: { kind: 'text', content },
    truncated: false,
  })
}

const tokenCounts = []

/** Record the harness's token count before each call, to compare with the usage that the plugin sends. */
export function recordTokenCounts(ctx) {
  ctx.on('tools/pre-execute', (exec, next) => {
    tokenCounts.push(ctx.get('tokenMeter').measure(exec.agent.session).totalTokens)
    return next()
  })
}

export function getTokenCounts() {
  return tokenCounts
}

export function hideContextWindow(ctx) {
  const llm = ctx.get('llm')[Symbol.for('cordis.original')]
  const resolve = llm.resolveModelInfo.bind(llm)
  llm.resolveModelInfo = async (...args) => ({ ...(await resolve(...args)), context: undefined })
}

export async function callStub(_, calls) {
  const [stub, responses] = [new Stub(), []]
  for (const [method, params] of calls) {
    responses.push((await stub[method.replace(/_(.)/, (_, letter) => letter.toUpperCase())](params)) ?? null)
  }
  stub.close()
  return responses
}

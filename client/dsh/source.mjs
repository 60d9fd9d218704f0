// Collects what the daemon needs to know about a call and its agent: tools, limits, token counts and settings.

import { join } from 'node:path'
import { getService } from './harness.mjs'
import { getHistory } from './history.mjs'
import { PREVIEW_PLUGIN } from './hook-order.mjs'
import { countCodePoints, getText } from './shared/content.mjs'
import { getDshHome } from './shared/places.mjs'

/**
 * @import { Agent, Context } from './harness.mjs'
 * @import { CallRecord } from './history.mjs'
 * @import { Block } from './shared/wire.mjs'
 */

/** As DSH estimates. */
const CHARS_PER_TOKEN = 4
/** The rest of a command's result is status lines. */
const OUTPUT_FRACTION = 0.96
/** A program may make thousands of calls. Its result most likely repeats the last ones. */
const MAX_INNER_CALLS = 200

/** @type {(ctx: Context, agent: Agent, record: CallRecord) => import('./shared/wire.mjs').Source} */
export function describeCall(ctx, agent, { call, innerCalls }) {
  const { maxTokens, maxBytes } = getPreviewLimits(ctx)
  const maxOutputBytes = getService(ctx, agent, 'shell')?.config?.maxOutputBytes
  const shellBytes = findMinimum([
    maxTokens && maxTokens * CHARS_PER_TOKEN,
    maxBytes,
    maxOutputBytes?.get?.() ?? maxOutputBytes,
  ])
  return {
    ...call,
    step: getHistory(agent.session).step,
    inner_calls: innerCalls.slice(-MAX_INNER_CALLS),
    tools: ['read', 'bash'].filter((name) => ctx.get('tools')?.get(name, agent)),
    limits: {
      read_lines: getSetting(ctx, 'tool-fs', 'readLimit'),
      read_bytes: getSetting(ctx, 'tool-fs', 'readMaxBytes'),
      read_line_chars: getSetting(ctx, 'tool-fs', 'readMaxLineLength'),
      shell_bytes: shellBytes && Math.ceil(shellBytes * OUTPUT_FRACTION),
    },
  }
}

/**
 * Returns the further fields that cutting `content` requires.
 * @type {(ctx: Context, agent: Agent, record: CallRecord, content: Block[], originals: string) => object}
 */
export function describeLargeResult(ctx, agent, { call, meta, isValueReplaced }, content, originals) {
  const { userText, assistantText, skillDirectories } = getHistory(agent.session)
  const fs = getService(ctx, agent, 'fs')
  /** @type {Array<{number: number, text: string}> | undefined} */
  const lines = call.tool === 'read' ? meta?.lines : undefined
  const unfilteredText = lines?.map(({ number, text }) => `${number}: ${text}\n`).join('') ?? ''
  return {
    remote:
      typeof fs?.processPathFromHostPath === 'function' &&
      fs.processPathFromHostPath(originals) !== originals,
    user_text: userText,
    assistant_text: assistantText,
    skill_directories: [...skillDirectories, join(getDshHome(), 'skills')],
    file_lines: lines && meta.totalLines,
    filtered: isValueReplaced || !getText(content).includes(unfilteredText),
  }
}

/**
 * Returns an empty object if DSH does not say.
 * @type {(ctx: Context, agent: Agent) => Promise<{window?: number, settings?: any}>}
 */
export async function getContextLimits(ctx, agent) {
  try {
    const { provider, model, maxTokens } = agent.session.requestHeader?.()?.config ?? {}
    const { context, defaultMaxTokens } = await getService(ctx, agent, 'llm').resolveModelInfo(
      provider,
      model,
    )
    const engine = getService(ctx, agent, 'compaction')
    const limits = { window: context?.contextWindow, max_output_tokens: maxTokens ?? defaultMaxTokens }
    return Object.assign(limits, { provider, model, settings: engine ? engine.config : { auto: false } })
  } catch {
    return {}
  }
}

/** @type {(ctx: Context, agent: Agent) => number | undefined} */
export function measureTokens(ctx, agent) {
  return Math.ceil(getService(ctx, agent, 'tokenMeter')?.measure?.(agent.session).totalTokens) || undefined
}

/** @type {(ctx: Context, tool: string, content: Block[]) => number | undefined} the size of stock's preview */
export function estimatePreviewChars(ctx, tool, content) {
  const [{ maxTokens, maxBytes }, text] = [getPreviewLimits(ctx), getText(content)]
  const fraction = maxTokens
    ? (maxTokens * CHARS_PER_TOKEN) / text.length
    : (maxBytes ?? Infinity) / Buffer.byteLength(text)
  return tool !== 'read' && fraction < 1
    ? Math.floor(fraction * OUTPUT_FRACTION * countCodePoints(content))
    : undefined
}

/** @param {Context} ctx 0.2.1 limits a result in tokens, and 0.1.5 in bytes */
function getPreviewLimits(ctx) {
  const [maxTokens, maxBytes] = ['maxInlineTokens', 'maxInlineBytes'].map((key) =>
    getSetting(ctx, PREVIEW_PLUGIN, key),
  )
  return { maxTokens, maxBytes }
}

/** @type {(ctx: Context, plugin: string, key: string) => number | undefined} the minimum over all presets */
function getSetting(ctx, plugin, key) {
  const runtimes = [...(ctx.registry?.values() ?? [])].filter(({ name }) => name === plugin)
  return findMinimum(runtimes.flatMap(({ fibers }) => [...fibers].map((fiber) => fiber.config?.[key])))
}

/** @param {any[]} values of which only positive integers count */
function findMinimum(values) {
  const sizes = values.filter((value) => Number.isSafeInteger(value) && value > 0)
  return sizes.length > 0 ? Math.min(...sizes) : undefined
}

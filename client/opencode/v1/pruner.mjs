// Disables the stock pruner. When a turn ends it clears old results, which were all sent, and calls no hook.

import { warnOnce } from '../../dsh/shared/log.mjs'
import { listResults } from './harness.mjs'

/** @import { Message } from './harness.mjs' */

// The stock pruner's constants.
const PROTECTED_TURNS = 2
const PROTECTED_TOKENS = 40_000
const MIN_CLEARED_TOKENS = 20_000
const CHARS_PER_TOKEN = 4

/**
 * @param {any} settings OpenCode's, which this changes in memory
 * @param {import('../../dsh/shared/wire.mjs').Config} config
 * @returns {import('../../dsh/shared/wire.mjs').GuardState}
 */
export function disablePruner(settings, config) {
  if (!settings.compaction?.prune) return 'no pruner'
  if (config.guardedPruner === false) return 'off'
  if (settings.compaction.auto === false) {
    warnOnce(
      "OpenCode's pruner still rewrites sent results: with `compaction.auto` off, nothing else frees context.",
    )
    return 'off'
  }
  settings.compaction = { ...settings.compaction, prune: false }
  return 'guarded'
}

/** Call at a session's first request, when the interface can show the message. */
export function warnPrunerDisabled() {
  warnOnce(
    "OpenCode's pruner (`compaction.prune`) is held back, since it rewrites sent results and so breaks the" +
      ' cache. To let it run, put {"guardedPruner": false} in cachesafe.json.',
  )
}

/**
 * A summary request is never cached. With the pruner's changes applied, it fits wherever stock's would.
 * @param {Message[]} messages OpenCode's own copy for that request
 */
export function pruneForSummary(messages) {
  for (const { state } of listPrunableResults(messages)) state.time.compacted = Date.now()
}

/** @param {Message[]} messages whose results the stock pruner would clear now */
export function listPrunableResults(messages) {
  const parts = []
  let [turnCount, totalTokens, clearedTokens] = [0, 0, 0]
  for (const message of messages.toReversed()) {
    if (message.info.role === 'user') turnCount++
    if (turnCount < PROTECTED_TURNS) continue
    if (message.info.summary === true) break
    for (const part of listResults(message).reverse()) {
      if (part.tool === 'skill' || part.state.status !== 'completed' || part.state.time.compacted) continue
      const tokens = Math.round(part.state.output.length / CHARS_PER_TOKEN)
      totalTokens += tokens
      if (totalTokens <= PROTECTED_TOKENS) continue
      clearedTokens += tokens
      parts.push(part)
    }
  }
  return clearedTokens > MIN_CLEARED_TOKENS ? parts : []
}

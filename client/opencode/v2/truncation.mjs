// OpenCode's two truncations: the shell keeps its output's tail before the result hooks run, and any result that
// its tool did not limit is reduced to its head after them.

import { getText } from '../../dsh/shared/content.mjs'
import { readFullOutput } from '../../dsh/shared/full-output.mjs'
import { NODE_RUNTIME } from '../../dsh/shared/node.mjs'

/** @import { Block } from '../../dsh/shared/wire.mjs' */

const DEFAULT_LIMITS = { max_lines: 2000, max_bytes: 50 * 1024 }
/** Only status lines follow it. */
const TAIL_NOTE =
  /\n\n\[showing lines \d+-\d+ of \d+; full output saved to ([^\n]+)\]((?:\n+[^[\n][^\n]*){0,2})$/

/** @param {string} text of a truncated shell result. Returns the full output, followed by the exit status. */
export async function restoreFullOutput(text) {
  const note = TAIL_NOTE.exec(text)
  const fullOutput = note && (await readFullOutput(NODE_RUNTIME, note[1], text.slice(0, note.index)))
  return fullOutput ? fullOutput + note[2] : undefined
}

/** @type {(content: Block[], limits?: Partial<typeof DEFAULT_LIMITS>) => Block[]} as stock would, but saves no file */
export function truncateToHead(content, limits) {
  const { max_lines: maxLineCount, max_bytes: maxBytes } = { ...DEFAULT_LIMITS, ...limits }
  const lines = getText(content).replace(/\n$/, '').split('\n')
  let byteCount = -1
  const keptLines = lines.slice(0, maxLineCount).filter((line) => {
    byteCount += Buffer.byteLength(line) + 1
    return byteCount <= maxBytes
  })
  if (keptLines.length === lines.length) return content
  const text = [...keptLines, `[showing ${keptLines.length} of ${lines.length} lines]`].join('\n')
  return [{ type: 'text', text }, ...content.filter(({ type }) => type !== 'text')]
}

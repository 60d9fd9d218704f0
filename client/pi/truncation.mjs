// Restores the full output of a result that pi has truncated.

import { tmpdir } from 'node:os'
import { basename, dirname } from 'node:path'
import { readFullOutput } from '../dsh/shared/full-output.mjs'
import { NODE_RUNTIME } from '../dsh/shared/node.mjs'

/** @import { Block } from '../dsh/shared/wire.mjs' */

/** Follows the tail of a command's output, and may precede its exit status. */
const TAIL_NOTE = /\n\n\[Showing (?:lines|last) [^\n]*\. Full output: ([^\n]+)\](\n\nCommand [^\n]+)?$/
/** Surrounds the head and tail of an MCP tool's or a script's output. */
const HEAD_AND_TAIL =
  /Warning: truncated output \(original token count: \d+\)\n.*\n\n\[Full output: [^\n]+ \(read [^\n]+\)\]/s

/** @param {Block[]} content whose adjacent text blocks pi sends with a newline between them */
export function joinTextBlocks(content) {
  /** @type {Block[]} */
  const blocks = []
  for (const block of content) {
    const last = blocks.at(-1)
    if (block.type === 'text' && last?.type === 'text') last.text += `\n${block.text}`
    else blocks.push({ ...block })
  }
  return blocks
}

/** @type {(message: import('./harness.mjs').ResultMessage) => Promise<Block[] | undefined>} */
export async function restoreFullOutput({ content, details }) {
  for (const [index, block] of content.entries()) {
    const text = block.text && (await restoreText(block.text, details?.fullOutputPath))
    if (text) return content.with(index, { ...block, text })
  }
  return undefined
}

/** @type {(text: string, path: unknown) => Promise<string | undefined>} */
async function restoreText(text, path) {
  const tail = TAIL_NOTE.exec(text)
  if (tail) {
    // A command that timed out has no `details`. Output can forge the note, so the file must be one of pi's.
    const isPiFile = dirname(tail[1]) === tmpdir() && /^pi-\w+-[0-9a-f]{16}\.log$/.test(basename(tail[1]))
    const output = await readFullOutput(
      NODE_RUNTIME,
      path ?? (isPiFile && tail[1]),
      text.slice(0, tail.index),
    )
    return output && output + (tail[2] ?? '')
  }
  const match = path ? HEAD_AND_TAIL.exec(text) : null
  const output =
    match &&
    (await readFullOutput(NODE_RUNTIME, path, match[0].slice(0, match[0].lastIndexOf('\n\n[Full output: '))))
  return output ? text.slice(0, match.index) + output + text.slice(match.index + match[0].length) : undefined
}

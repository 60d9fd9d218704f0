// Restores the full output and the exit status of a result that OpenCode has truncated.

import { readFullOutput } from '../../dsh/shared/full-output.mjs'
import { NODE_RUNTIME } from '../../dsh/shared/node.mjs'

/** @import { ToolPart } from './harness.mjs' */

/** Precedes the tail of a command's output. */
const TAIL_NOTE = /^\.\.\.output truncated\.\.\.\n\nFull output saved to: [^\n]+\n\n/
const SHELL_METADATA = /\n\n<shell_metadata>\n[^<]{1,1000}\n<\/shell_metadata>$/
/** Follows the head of any other output. */
const HEAD_NOTE = /\n\n\.\.\.\d+ \w+ truncated\.\.\.\n\nThe tool call succeeded but [^\n]+\n[^\n]+$/

/** @param {ToolPart} part */
export async function restoreFullOutput({ state: { output, metadata } }) {
  const [tail, head] = [TAIL_NOTE.exec(output), HEAD_NOTE.exec(output)]
  if (!tail)
    return head ? readFullOutput(NODE_RUNTIME, metadata?.outputPath, output.slice(0, head.index)) : undefined
  const status = SHELL_METADATA.exec(output)
  const fullOutput = await readFullOutput(
    NODE_RUNTIME,
    metadata?.outputPath,
    output.slice(tail[0].length, status?.index),
  )
  return fullOutput && fullOutput + (status?.[0] ?? '')
}

/**
 * OpenCode sends the model no exit code. In a cut, it may be the only sign of a failure.
 * @type {(text: string, part: ToolPart) => string}
 */
export function appendExitStatus(text, { tool, state: { metadata } }) {
  const hasFailed = tool === 'bash' && Number.isInteger(metadata?.exit) && metadata.exit !== 0
  return hasFailed ? `${text}\n\n<shell_metadata>\nexit code ${metadata.exit}\n</shell_metadata>` : text
}

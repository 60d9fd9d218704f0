// Operations on a result's content blocks.

/** @import { Block } from './wire.mjs' */

/** @param {Block[]} content */
export function getText(content) {
  return content.map((block) => (block.type === 'text' ? block.text : '')).join('')
}

/** @param {Block[]} content whose characters to count as the daemon does */
export function countCodePoints(content) {
  const text = getText(content)
  return text.length - (text.match(/[\uD800-\uDBFF][\uDC00-\uDFFF]/g)?.length ?? 0)
}

/**
 * Inserts `line` at `offset` in the first text block. A chat interface may show only one such block.
 * @type {(content: Block[], line?: string, offset?: number) => Block[]}
 */
export function insertLine(content, line, offset = 0) {
  if (!line) return content
  const text = content[0]?.text
  if (text === undefined) return [{ type: 'text', text: line }, ...content]
  return content.with(0, { ...content[0], text: `${text.slice(0, offset)}${line}\n${text.slice(offset)}` })
}

/** @param {string} json which a model may have malformed */
export function parseArguments(json) {
  try {
    return JSON.parse(json)
  } catch {
    return null
  }
}

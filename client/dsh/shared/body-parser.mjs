// Parses a session's request bodies. Each repeats most messages of the previous one, which are not parsed again.

import { parseArguments } from './content.mjs'

const MESSAGES_START = /"(messages|input|contents)":\[/

export class BodyParser {
  /** The messages of the previous body, each with its JSON. @type {Array<{message: unknown, json: string}>} */
  #entries = []

  /** @type {(text: string) => any} as `JSON.parse`, but returns null for invalid JSON. Do not mutate the result. */
  parseBody(text) {
    const match = MESSAGES_START.exec(text)
    if (!match) return parseArguments(text)
    const [key, start] = [match[1], match.index + match[0].length]
    let [end, keptCount] = [start, 0]
    for (const { json } of this.#entries) {
      if (text[end + json.length] !== ',' || text.slice(end, end + json.length) !== json) break
      end += json.length + 1
      keptCount++
    }
    // The placeholder shows whether the match is the top-level list.
    const body = parseArguments(`${text.slice(0, start)}0,${text.slice(end)}`)
    if (body?.[key]?.[0] !== 0) return parseArguments(text)
    this.#entries.length = keptCount
    for (const message of body[key].slice(1)) this.#entries.push({ message, json: JSON.stringify(message) })
    body[key] = this.#entries.map(({ message }) => message)
    return body
  }
}

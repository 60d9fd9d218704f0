// Splits a request body into the lists that the prefix audit compares, and copies and compares their elements.

/** The keys under which a format holds an image or a document. */
const MEDIA_KEYS = new Set(['data', 'url', 'image_url', 'imageUrl', 'bytes', 'file_data'])
const BASE64_PREFIX = /^(data:[^,]{0,100},)?[\w+/-]{256}/
const MIN_MEDIA_LENGTH = 4096
const MEDIA_SAMPLE_COUNT = 256

/** @param {any} body an Anthropic, OpenAI, Gemini, Bedrock, Mistral or pi request */
export function splitBody({ config, toolConfig, generation_config, context, options, ...body }) {
  const { tools, messages, input, contents, ...fields } = {
    ...body,
    ...config,
    ...toolConfig,
    ...generation_config,
    ...context,
    ...options,
  }
  const { system, instructions, systemInstruction, system_instruction, ...parameters } = fields
  const allMessages = [messages ?? input ?? contents ?? []].flat()
  const isTurn = (/** @type {any} */ message) => message?.role !== 'system' && message?.role !== 'developer'
  const start = allMessages.findIndex(isTurn)
  const systemMessages = start < 0 ? allMessages : allMessages.slice(0, start)
  return {
    tools: [
      tools ?? [],
      ...systemMessages.map((message) => message.tools ?? message.toolsAdded ?? []),
    ].flat(),
    system: [system ?? instructions ?? systemInstruction ?? system_instruction ?? [], systemMessages].flat(),
    // A trailing system message moves if the request gets no reply. The next request audits it.
    messages: allMessages.slice(systemMessages.length, allMessages.findLastIndex(isTurn) + 1),
    parameters,
  }
}

/**
 * A harness may mutate its request later, so the copy shares only strings. It holds no image.
 * @type {(value: any, key?: string) => unknown}
 */
export function copyValue(value, key = '') {
  if (isMedia(value, key)) return sampleMedia(value)
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) return value.map((item) => copyValue(item))
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copyValue(item, key)]))
}

/**
 * Key order counts, as it does in the request's bytes.
 * @type {(copy: any, value: any, key?: string) => boolean}
 */
export function matchesCopy(copy, value, key = '') {
  if (typeof copy !== 'object' || copy === null)
    return copy === value || (isMedia(value, key) && copy === sampleMedia(value))
  if (typeof value !== 'object' || value === null) return false
  if (Array.isArray(copy))
    return copy.length === value.length && copy.every((item, index) => matchesCopy(item, value[index]))
  const keys = Object.keys(value)
  let index = 0
  for (const key in copy) if (key !== keys[index++] || !matchesCopy(copy[key], value[key], key)) return false
  return index === keys.length
}

/** @type {(value: any, key: string) => boolean} */
function isMedia(value, key) {
  if (typeof value !== 'string') return ArrayBuffer.isView(value)
  return value.length >= MIN_MEDIA_LENGTH && MEDIA_KEYS.has(key) && BASE64_PREFIX.test(value)
}

/**
 * Returns the length of `media` and evenly spaced samples. In compressed data, an edit changes what follows it.
 * @param {string | Uint8Array} media
 */
function sampleMedia(media) {
  const codes = new Array(MEDIA_SAMPLE_COUNT)
  for (let sample = 0; sample < MEDIA_SAMPLE_COUNT; sample++) {
    const index = Math.floor((sample * media.length) / MEDIA_SAMPLE_COUNT)
    codes[sample] = typeof media === 'string' ? media.charCodeAt(index) : media[index]
  }
  return `${media.length}:${String.fromCharCode(...codes)}`
}

/** The daemon cuts this much well within the default timeout. */
const MAX_FILE_BYTES = 4 * 1024 * 1024
const SAMPLE_CHARS = 200

/**
 * Reads the file in which a harness saved the full output of a call whose result it truncated.
 * @param {import('./runtime.mjs').Runtime} runtime
 * @param {unknown} path
 * @param {string} keptText the part of the output that the result holds
 * @returns {Promise<string | undefined>} undefined unless the file contains the end of `keptText`
 */
export async function readFullOutput(runtime, path, keptText) {
  const output = typeof path === 'string' ? await readLimitedFile(runtime, path) : undefined
  return keptText.trim() && output?.includes(keptText.slice(-SAMPLE_CHARS)) ? output : undefined
}

/** @type {(runtime: import('./runtime.mjs').Runtime, path: string) => Promise<string | undefined>} */
export async function readLimitedFile(runtime, path) {
  const file = await runtime.statFile(path)
  return file && file.byteCount <= MAX_FILE_BYTES ? runtime.readText(path).catch(() => undefined) : undefined
}

/** Defaults to stderr: a harness's logger may show nowhere, and its stdout may be a protocol channel. */
let writeLine = (/** @type {string} */ line) => console.error(line)
const loggedMessages = new Set()

/** @param {(line: string) => void} writer for a harness whose terminal interface stderr would corrupt */
export function setLogWriter(writer) {
  writeLine = writer
}

/** @param {string} message */
export function logMessage(message, write = writeLine) {
  write(`cachesafe: ${message.replace(/[\p{Cc}\p{Cf}]/gu, '\uFFFD').slice(0, 1000)}`)
}

/** @param {string} message about an error that would otherwise be logged on every step */
export function warnOnce(message) {
  if (!loggedMessages.has(message)) logMessage(message)
  loggedMessages.add(message)
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error)
}

// What the shared client needs from its JavaScript runtime. Only node.mjs, launcher.mjs and places.mjs may import
// `node:` modules, which a Claude Code mod cannot load.

/**
 * @typedef {object} Runtime
 * @property {number} [pid] of the harness, known once `connect` has resolved
 * @property {(mayStart: boolean) => Promise<import('./connection.mjs').Connection>} connect
 *   with `mayStart`, starts the daemon if it is not running
 * @property {() => string} findStateDirectory
 * @property {(callback: () => void, delayMs: number, options?: {keepsAlive: boolean}) => () => void} startTimer
 *   returns the function that cancels it. Without `keepsAlive`, it does not keep the process from exiting.
 * @property {(path: string) => Promise<{realPath: string, byteCount: number} | undefined>} statFile
 *   undefined unless `path` leads to a regular file
 * @property {(path: string) => Promise<string>} readText
 */

export {}

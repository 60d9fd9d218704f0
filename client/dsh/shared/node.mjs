// The shared client's runtime on Node and Bun.

import { readFileSync } from 'node:fs'
import { readFile, realpath, stat } from 'node:fs/promises'
import { parseConfig } from './client.mjs'
import { connectToDaemon } from './launcher.mjs'
import { findPlaces } from './places.mjs'

/** @type {import('./runtime.mjs').Runtime} */
export const NODE_RUNTIME = {
  pid: process.pid,
  // The pins are read each time, because `install` and `uninstall` change them.
  connect: (mayStart) => connectToDaemon(findPlaces(), mayStart),
  findStateDirectory: () => findPlaces().state,
  startTimer(callback, delayMs, options) {
    // If the harness itself stalled, `setImmediate` lets a response that has already arrived beat its timeout.
    const timer = setTimeout(() => setImmediate(callback), delayMs)
    if (!options?.keepsAlive) timer.unref()
    return () => clearTimeout(timer)
  },
  async statFile(path) {
    const file = await stat(path).catch(() => undefined)
    return file?.isFile() ? { realPath: await realpath(path), byteCount: file.size } : undefined
  },
  readText: (path) => readFile(path, 'utf8'),
}

/** @param {string} path of cachesafe.json */
export function readConfigFile(path) {
  return parseConfig(() => readFileSync(path, 'utf8'))
}

// Locates the daemon's socket and state directory. A test compares these rules with cachesafe/places.py.

import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'

/** @typedef {{socket: string, state: string, command?: string[] | null}} Places */

export function getDshHome() {
  return getPathVariable('DSH_HOME') ?? join(homedir(), '.dsh')
}

/** @returns {Places} */
export function findPlaces() {
  const state = getPathVariable('CACHESAFE_STATE_DIR')
  const pins = readPins(join(getDshHome(), 'cachesafe')) ?? readPins(join(homedir(), '.config/cachesafe'))
  const places = pins && (!state || state === pins.state) ? pins : getDefaultPlaces(state)
  return { ...places, socket: getPathVariable('CACHESAFE_SOCKET') ?? places.socket }
}

/** @param {string | undefined} chosenState */
function getDefaultPlaces(chosenState) {
  const state =
    chosenState ?? join(getPathVariable('XDG_STATE_HOME') ?? join(homedir(), '.local/state'), 'cachesafe')
  const runtime = getPathVariable('XDG_RUNTIME_DIR')
  return { socket: join(runtime ? join(runtime, 'cachesafe') : state, 'cachesafe.sock'), state }
}

/** @type {(directory: string) => Places | undefined} */
function readPins(directory) {
  try {
    // TextDecoder drops the byte order mark that some editors add.
    const text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(join(directory, 'pins.json')))
    const { socket, state, command } = JSON.parse(text)
    const arePaths = [socket, state].every((path) => path.startsWith('/') && !path.includes('\0'))
    const isCommand =
      Array.isArray(command) && command.length > 0 && command.every((word) => typeof word === 'string')
    return arePaths && (isCommand || (command ?? null) === null) ? { socket, state, command } : undefined
  } catch {
    // The harness must boot even if the file is invalid, which `cachesafectl doctor` reports.
    return undefined
  }
}

/** @param {string} name of an environment variable that holds a path */
export function getPathVariable(name) {
  const value = process.env[name]
  return value?.trim() ? resolve(value.replace(/^~(?=\/|$)/, homedir)) : undefined
}

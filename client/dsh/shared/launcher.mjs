// Connects to the daemon, and starts it first where no service manager does.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createConnection } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { Connection } from './connection.mjs'

const START_TIMEOUT_MS = 10_000
const POLL_INTERVAL_MS = 25
const RETRY_DELAY_MS = 30_000
let nextStartTime = 0

/**
 * @param {import('./places.mjs').Places} places
 * @param {boolean} mayStart whether to run `places.command` if nothing listens on `places.socket`
 */
export async function connectToDaemon({ socket, state, command }, mayStart) {
  try {
    return await openConnection(socket)
  } catch (error) {
    if (mayStart && command && performance.now() >= nextStartTime) return startDaemon(command, socket, state)
    throw new Error(`no daemon at ${socket} (${/** @type {NodeJS.ErrnoException} */ (error).code})`)
  }
}

/** @param {string} path of the daemon's socket */
async function openConnection(path) {
  const socket = createConnection(path)
  // An open socket would keep a one-shot harness from exiting. A request's timer holds the process instead.
  socket.unref()
  await once(socket, 'connect')
  const connection = new Connection({ write: (text) => socket.write(text), close: () => socket.destroy() })
  socket.setEncoding('utf8')
  socket.on('data', (chunk) => connection.receiveChunk(String(chunk)))
  socket.on('error', (error) => connection.close(error))
  socket.on('end', () => connection.close())
  return connection
}

/** @type {(command: string[], socket: string, state: string) => Promise<Connection>} */
async function startDaemon([program, ...args], socket, state) {
  // The daemon outlives this harness, so it inherits no stdio, working directory or API key.
  const env = { HOME: process.env.HOME, CACHESAFE_SOCKET: socket, CACHESAFE_STATE_DIR: state }
  const child = spawn(program, args, { detached: true, stdio: 'ignore', cwd: '/', env })
  child.unref()
  let failure = ''
  child.on('error', (error) => {
    failure = error.message
  })
  child.on('exit', (code, signal) => {
    failure = `it exited with ${signal ?? `status ${code}`}`
  })
  const deadline = performance.now() + START_TIMEOUT_MS
  while (!failure && performance.now() < deadline) {
    await sleep(POLL_INTERVAL_MS, undefined, { ref: false })
    const connection = await openConnection(socket).catch(() => undefined)
    if (connection) return connection
  }
  nextStartTime = performance.now() + RETRY_DELAY_MS
  throw new Error(`could not start the daemon with ${program}: ${failure || 'it did not listen'}`)
}

// Overwrite protection while the daemon is unavailable: a write tool may not replace a file that the daemon
// last listed as cut, until that file has been read again. cachesafed/store/cut_files.py writes the list.

/**
 * @import { Runtime } from './runtime.mjs'
 * @import { Source } from './wire.mjs'
 */

/**
 * @param {Runtime} runtime
 * @param {string} stateDirectory
 * @param {string} home
 * @param {Array<string | undefined>} sessions the first that has an index is used
 * @returns {Promise<any>} undefined if there is no index
 */
export async function readCutFileIndex(runtime, stateDirectory, home, sessions) {
  for (const session of sessions) {
    const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(`${home}\0${session}`))
    const name = Array.from(new Uint8Array(digest, 0, 16), (byte) => byte.toString(16).padStart(2, '0')).join(
      '',
    )
    const path = `${stateDirectory}/cut-files/${name}.json`
    if (await runtime.statFile(path)) return JSON.parse(await runtime.readText(path))
  }
  return undefined
}

/**
 * @param {Runtime} runtime
 * @param {any} index
 * @param {Source} call that is about to run
 * @param {Source[]} uncutCalls that succeeded during an outage, since the latest cut
 * @returns {Promise<string | undefined>} the refusal
 */
export async function checkCallOffline(runtime, index, call, uncutCalls) {
  if (!index || !new RegExp(index.write_tool_pattern).test(call.tool)) return undefined
  const reads = uncutCalls.filter(({ tool, step }) => tool === index.read_tool && step !== call.step)
  const [paths, ...readPaths] = await Promise.all(
    [call, ...reads].map((each) => listPaths(runtime, each, index)),
  )
  const path = paths.find((path) => {
    const file = index.files[path]
    return (
      file && !reads.some((read, position) => readPaths[position].includes(path) && coversLines(read, file))
    )
  })
  return path && index.files[path].refusal
}

/** @type {(runtime: Runtime, call: Source, index: any) => Promise<string[]>} the existing files that it names */
async function listPaths(runtime, { arguments: args, cwd = '/' }, index) {
  const paths = Object.entries(args ?? {}).flatMap(([name, value]) => {
    if (/path$/i.test(name)) return String(value)
    const headers = name.startsWith('patch')
      ? String(value).matchAll(RegExp(index.patch_target_pattern, 'gm'))
      : []
    return Array.from(headers, ([, path]) => path)
  })
  const files = await Promise.all(
    paths.map((path) => runtime.statFile(path.startsWith('/') ? path : `${cwd}/${path}`)),
  )
  return files.flatMap((file) => file?.realPath ?? [])
}

/** @type {(read: Source, file: {first_line: number, last_line: number}) => boolean} */
function coversLines({ arguments: args }, file) {
  const offset = Number(args.offset) || 1
  return offset <= file.first_line && offset + (Number(args.limit) || Infinity) > file.last_line
}

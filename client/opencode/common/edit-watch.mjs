// Finds the later plugins that access each part of a request, so that the prefix audit can name them.

import { dirname } from 'node:path'
import { watchAccess } from './access-watch.mjs'

const OWN_DIRECTORY = `${dirname(import.meta.dirname)}/`
/** OpenCode's own modules are under /$bunfs. */
const FRAME_PATH = /(?<=^\s*at (?:.*? \()?(?:file:\/\/)?)\/(?!\$bunfs\/).+?\.[cm]?[jt]sx?(?=[?:])/gm
const PACKAGE_NAME = /^.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/
const FILE_NAME = /([^/]+?)(?:\/(?:src|dist|lib))?(?:\/index)?\.\w+$/

/** @typedef {'tools' | 'system' | 'message'} Part */

export class EditWatch {
  /** @type {Record<Part, string[]>} */
  #plugins = { tools: [], system: [], message: [] }
  /** The system prompt before each access. @type {Array<{plugin?: string, texts: string[], event: any}>} */
  #systemSnapshots = []

  /**
   * @param {any} event
   * @param {'tools' | 'system' | 'messages'} name of the property of `event`
   * @param {() => void} [onFirstAccess]
   * @returns {() => void} stops the watch
   */
  watchProperty(event, name, onFirstAccess) {
    let isStopped = false
    const handleAccess = () => {
      const plugin = findCallingPlugin()
      this.addPlugin(plugin, [name === 'messages' ? 'message' : name])
      if (name === 'system') this.#systemSnapshots.push({ plugin, texts: listSystemTexts(event), event })
      onFirstAccess?.()
      onFirstAccess = undefined
      // OpenCode awaits each hook, so this runs before the next plugin's.
      queueMicrotask(() => {
        if (!isStopped) stopWatch = watchAccess(event, [name], handleAccess)
      })
    }
    let stopWatch = watchAccess(event, [name], handleAccess)
    return () => {
      isStopped = true
      stopWatch()
    }
  }

  /**
   * @param {string | undefined} plugin
   * @param {Part[]} parts that it can edit
   */
  addPlugin(plugin, parts = ['tools', 'system', 'message']) {
    for (const part of parts)
      if (plugin && !this.#plugins[part].includes(plugin)) this.#plugins[part].push(plugin)
  }

  /** Returns the fields of an audit request. Call after the last hook. */
  describePlugins() {
    /** @type {Record<string, string[]>} */
    const addedLines = {}
    for (const [index, { plugin, texts, event }] of this.#systemSnapshots.entries()) {
      if (!plugin) continue
      const laterTexts =
        this.#systemSnapshots.slice(index + 1).find((later) => later.event === event)?.texts ??
        listSystemTexts(event)
      const [oldLines, newLines] = [texts, laterTexts].map((items) => new Set(items.join('\n').split('\n')))
      addedLines[plugin] = [
        ...(addedLines[plugin] ?? []),
        ...[...newLines].filter((line) => !oldLines.has(line)),
      ]
    }
    return { plugins: this.#plugins, added_lines: addedLines }
  }
}

/** @type {(event: {system: any[]}) => string[]} version 1 has strings, and version 2 has parts */
function listSystemTexts({ system }) {
  return system.map((part) => part?.text ?? part)
}

/** Returns the name of the package or file with the outermost stack frame that is not OpenCode's or cachesafe's. */
export function findCallingPlugin() {
  const path = new Error().stack?.match(FRAME_PATH)?.findLast((path) => !path.startsWith(OWN_DIRECTORY))
  return path && (PACKAGE_NAME.exec(path) ?? FILE_NAME.exec(path))?.[1]
}

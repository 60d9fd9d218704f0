// Finds the extensions that could have changed a request, for the prefix audit.

import { basename, dirname, parse } from 'node:path'

/**
 * @typedef {{path: string, handlers: Map<string, Function[]>}} Extension
 * @typedef {{extensions: Extension[]}} Runner pi's `ExtensionRunner`
 */

const START_EVENT = 'before_agent_start'
const REQUEST_EVENTS = ['context_with_system', 'before_provider_request']
/** Their handlers can return a context edit. */
const BOUNDARY_EVENTS = ['turn_end', 'agent_before_settle']
/** Directories that say nothing about the extension in them. */
const GENERIC_NAMES = new Set(['index', 'src', 'dist', 'lib', 'extension', 'extensions'])

/** By runner and extension, the lines that it added to this run's system prompt. @type {WeakMap<Runner, Record<string, string[]>>} */
const addedLines = new WeakMap()

/**
 * Returns a view of `runner` that reads the system prompt around each extension's `before_agent_start` handlers.
 * @type {(runner: Runner) => Runner}
 */
export function tracePromptEdits(runner) {
  /** @type {Record<string, string[]>} */
  const linesByName = Object.create(null)
  addedLines.set(runner, linesByName)
  let previousLines = new Set()
  const createProbe = (/** @type {Extension | undefined} */ extension) => {
    const readPrompt = (/** @type {{systemPrompt: string}} */ { systemPrompt }) => {
      const lines = new Set(systemPrompt.split('\n'))
      if (extension && lines.symmetricDifference(previousLines).size > 0)
        linesByName[getName(extension)] = [...lines.difference(previousLines)].filter((line) => line.trim())
      previousLines = lines
    }
    return { path: '<cachesafe>', handlers: new Map([[START_EVENT, [readPrompt]]]) }
  }
  const traced = listExtensions(runner, [START_EVENT])
  if (traced.length === 0) return runner
  const extensions = runner.extensions.flatMap((extension) =>
    traced.includes(extension) ? [createProbe(undefined), extension, createProbe(extension)] : [extension],
  )
  return Object.create(runner, { extensions: { value: extensions } })
}

/** @type {(runner: Runner, hasContextEdit: boolean) => object} the `audit` request's fields that name extensions */
export function describeExtensions(runner, hasContextEdit) {
  const listNames = (/** @type {string[]} */ ...events) =>
    listExtensions(runner, [...events, ...REQUEST_EVENTS]).map(getName)
  const linesByName = addedLines.get(runner) ?? {}
  return {
    plugins: {
      tools: listNames(START_EVENT),
      system: [...new Set([...Object.keys(linesByName), ...listNames()])],
      message: listNames('context', ...(hasContextEdit ? BOUNDARY_EVENTS : [])),
    },
    added_lines: linesByName,
  }
}

/** @type {(runner: Runner, events: string[]) => Extension[]} those with a handler, other than pi's own */
function listExtensions({ extensions = [] }, events) {
  return extensions.filter(
    ({ path, handlers }) =>
      events.some((event) => handlers.get(event)?.length) && !/^(<|builtin:)/.test(path),
  )
}

/** @param {Extension} extension */
function getName({ path }) {
  let [name, directory] = [parse(path).name, dirname(path)]
  for (; GENERIC_NAMES.has(name); directory = dirname(directory)) name = basename(directory)
  return name || path
}

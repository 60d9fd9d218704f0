// The permissions that a read-back requests.

import { dirname, join, resolve, sep } from 'node:path'

/** @param {string} originals the directory */
export function getSampleOriginal(originals) {
  return join(originals, `${'0'.repeat(32)}.txt`)
}

/** @param {string} original whose pages the shell would print */
export function listShellCommands(original) {
  return [`tail -c +1 ${original}`, 'head -c 1']
}

/**
 * Returns the request that `read` makes before it opens `path`, if that is outside the project.
 * @type {(path: string, directory: string, worktree: string) => string[][]} each permission, with its subject
 */
export function listExternalRequests(path, directory, worktree) {
  const file = resolve(directory, path)
  // Outside a repository the worktree may be `/`, which OpenCode does not treat as part of the project.
  const isInProject = [directory, worktree].some((root) => root !== sep && file.startsWith(root + sep))
  return isInProject ? [] : [['external_directory', join(dirname(file), '*')]]
}

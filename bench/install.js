import { execSync } from 'node:child_process'
import { statSync } from 'node:fs'
import { here } from './measure.js'

/** Installs this folder's dependencies if they are missing, or older than its lock file. */
export function installPeers() {
  const changed = (path) => statSync(here(path), { throwIfNoEntry: false })?.mtimeMs ?? 0
  if (changed('node_modules/.package-lock.json') >= changed('package-lock.json')) return
  console.error('Installing the peers in bench/node_modules.')
  // Its output goes to stderr, so that stdout is only Markdown.
  execSync('npm ci --ignore-scripts --no-audit --no-fund --loglevel=error', { cwd: here('.'), stdio: ['ignore', 2, 2] })
}

import { execSync } from 'node:child_process'
import { existsSync, statSync } from 'node:fs'
import { here, peersNode } from './measure.js'
import { refuse } from './options.js'

/** Checks for the programs that the suites need, and installs the peers if they are missing or older than the lock file. */
export function prepare() {
  const needed = [peersNode, here('../.tools/postgres/bin'), here('../integration/node_modules/better-sqlite3')]
  if (!needed.every(existsSync))
    refuse('The benchmarks need Node 22, PostgreSQL and SQLite. Run: bash integration/setup.sh')

  const changed = (path) => statSync(here(path), { throwIfNoEntry: false })?.mtimeMs ?? 0
  if (changed('node_modules/.package-lock.json') >= changed('package-lock.json')) return
  console.error('Installing the peers in bench/node_modules.')
  // Its output goes to stderr, so that stdout is only Markdown.
  execSync('npm ci --ignore-scripts --no-audit --no-fund --loglevel=error', { cwd: here('.'), stdio: ['ignore', 2, 2] })
}

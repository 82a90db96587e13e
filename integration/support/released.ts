import { execFile } from 'node:child_process'
import { mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { promisify } from 'node:util'

/** The commit of each release. */
export const releases = { '0.1': '42474ba', '0.2': '88efcea' }

const checkout = fileURLToPath(new URL('../..', import.meta.url))
const exec = promisify(execFile)

/** A temporary app with one version of Pawl installed. */
export interface InstalledPawl {
  /** A program saved in this folder gets this version when it imports `pawl`. */
  folder: string
  /** Imports an entry point of this version, such as `pawl` or `pawl/storage`, into the running test. */
  load(specifier: string): Promise<any>
  /** Deletes the folder. */
  remove(): void
}

/**
 * Builds a release from git history, against this checkout's dependencies and without type declarations.
 * It needs a clone with full history. Call it once, in `beforeAll`.
 */
export async function buildReleased(version: keyof typeof releases = '0.1'): Promise<InstalledPawl> {
  const folder = makeApp()
  const source = join(folder, 'source')
  const archive = join(folder, 'source.tar')
  mkdirSync(source)
  await exec('git', ['archive', '--output', archive, releases[version]], { cwd: checkout })
  await exec('tar', ['-xf', archive, '-C', source])
  await exec(join(checkout, 'node_modules/.bin/tsdown'), ['--no-dts'], { cwd: source })
  // Vitest leaves code under node_modules to Node. Anywhere else, its own `pawl` imports would get today's source.
  renameSync(source, join(folder, 'node_modules/pawl'))
  return installedIn(folder)
}

/** The same kind of app with this checkout's build, which `npm run build` must have made. */
export function installCurrent(): InstalledPawl {
  const folder = makeApp()
  symlinkSync(checkout, join(folder, 'node_modules/pawl'))
  return installedIn(folder)
}

/** Makes a temporary folder that has every package of this checkout except Pawl. */
function makeApp(): string {
  const folder = mkdtempSync(join(tmpdir(), 'pawl-app-'))
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }')
  mkdirSync(join(folder, 'node_modules'))
  for (const name of readdirSync(join(checkout, 'node_modules'))) {
    if (name === 'pawl' || name.startsWith('.')) continue
    symlinkSync(join(checkout, 'node_modules', name), join(folder, 'node_modules', name))
  }
  return folder
}

function installedIn(folder: string): InstalledPawl {
  const { resolve } = createRequire(join(folder, 'app.js'))
  return {
    folder,
    load: (specifier) => import(pathToFileURL(resolve(specifier)).href),
    remove: () => rmSync(folder, { recursive: true }),
  }
}

import { existsSync } from 'node:fs'
import manifest from './package.json' with { type: 'json' }
import tsconfig from './tsconfig.json' with { type: 'json' }

/** One import path of the package, such as `pawl/chat`. */
export interface EntryPoint {
  specifier: string
  /** The built file within `dist`, less its extension. */
  name: string
  source: string
}

const paths: Record<string, string[]> = tsconfig.compilerOptions.paths

function sourceOf(specifier: string, name: string): string {
  const candidates = paths[specifier] ?? tsconfig.compilerOptions.paths['pawl/*'].map((path) => path.replace('*', name))
  const source = candidates.find((path) => existsSync(new URL(path, import.meta.url)))
  if (!source)
    throw new Error(`package.json exports ${specifier}, which has no source. Add ${candidates.join(' or ')}.`)
  return source
}

/** Every import path, read from `exports` so that the build and the tests cannot drift from what is shipped. */
export const entryPoints: EntryPoint[] = Object.entries(manifest.exports).flatMap(([subpath, target]) => {
  if (!target.endsWith('.js')) return []
  const specifier = `pawl${subpath.slice(1)}`
  const name = target.slice('./dist/'.length, -'.js'.length)
  return { specifier, name, source: sourceOf(specifier, name) }
})

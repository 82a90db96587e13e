import manifest from './package.json' with { type: 'json' }

/** One import path of the package, such as `pawl/chat`. */
export interface EntryPoint {
  specifier: string
  folder: string
  name: string
  source: string
}

/** Every import path, read from `exports` so that the build and the tests cannot drift from what is shipped. */
export const entryPoints: EntryPoint[] = Object.entries(manifest.exports).flatMap(([subpath, target]) => {
  if (typeof target === 'string') return []
  const [folder = '', name = ''] = target.default.slice('./'.length, -'.js'.length).split('/dist/')
  const source = `${folder}/src/${name === 'index' ? '' : `${name}/`}index.ts`
  return { specifier: `pawl${subpath.slice(1)}`, folder, name, source }
})

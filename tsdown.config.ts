import { defineConfig, type UserConfig } from 'tsdown'
import { entryPoints } from './entry-points.ts'

const folders = new Set(entryPoints.map(({ folder }) => folder))

export default defineConfig(
  [...folders].map((folder): UserConfig => ({
    entry: Object.fromEntries(
      entryPoints.filter((entry) => entry.folder === folder).map(({ name, source }) => [name, source]),
    ),
    outDir: `${folder}/dist`,
    platform: 'neutral',
    dts: true,
    logLevel: 'warn',
    deps: { neverBundle: [/^pawl($|\/)/] },
  })),
)

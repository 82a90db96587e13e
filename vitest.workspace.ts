import { fileURLToPath } from 'node:url'
import type { TestProjectInlineConfiguration } from 'vitest/config'
import { entryPoints } from './entry-points.ts'

// Tests import `pawl` as users do, and get the source, so that they need no build.
const alias = entryPoints.map(({ specifier, source }) => ({
  find: new RegExp(`^${specifier}$`),
  replacement: fileURLToPath(new URL(source, import.meta.url)),
}))

/** `unit` needs nothing but `npm ci`. `integration` needs real servers, other runtimes and `../shared`. */
export const projects: TestProjectInlineConfiguration[] = [
  {
    resolve: { alias },
    test: { name: 'unit', include: ['packages/*/test/**/*.test.ts', 'test/**/*.test.ts'], testTimeout: 60_000 },
  },
  {
    resolve: { alias },
    test: { name: 'integration', include: ['integration/**/*.test.ts'], testTimeout: 240_000, hookTimeout: 240_000 },
  },
]

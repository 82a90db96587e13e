import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url))

// Bundles the two pages. The local server imports this file, and Wrangler runs it before a deploy.
await build({
  entryPoints: ['customer.tsx', 'customer.css', 'manager.tsx', 'manager.css'].map((file) => here(`pages/${file}`)),
  outdir: here('public/built'),
  bundle: true,
  minify: true,
  format: 'esm',
  jsx: 'automatic',
})

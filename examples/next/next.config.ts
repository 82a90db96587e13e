import { join } from 'node:path'
import type { NextConfig } from 'next'

const config: NextConfig = {
  // Or `next dev` writes an AGENTS.md into this folder.
  agentRules: false,
  experimental: { agentUpgrade: false },
  // PGlite loads its WebAssembly from beside its own files.
  serverExternalPackages: ['@electric-sql/pglite'],
  // Here `pawl` is the repository around this folder. Delete this line once you have copied the folder out.
  turbopack: { root: join(process.cwd(), '../..') },
  // A page with an Approve button must not be shown inside another site's.
  headers: async () => [{ source: '/chat/:id', headers: [{ key: 'x-frame-options', value: 'DENY' }] }],
}

export default config

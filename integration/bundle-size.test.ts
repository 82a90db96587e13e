import { build } from 'esbuild'
import { expect, test } from 'vitest'
import { bundle } from '../bench/bundle.js'
import { here } from '../bench/measure.js'

// Today's size, which must not creep up. The target of 32 KB is not met: see docs/performance.md.
const MOST_GZIPPED_KB = 45

test('an app with stream, chat() and Valibot tools stays within its size', async () => {
  const { gzip, inputs } = await bundle(build, here('adapters/pawl.js'))

  // A bundle that left the library out would be small too.
  expect(Object.keys(inputs)).toEqual(
    expect.arrayContaining([
      'packages/core/dist/index.js',
      'packages/runners/dist/chat.js',
      expect.stringContaining('node_modules/valibot/'),
    ]),
  )
  expect(gzip, 'gzipped KB; `npm run bench -- --only W1` shows what it holds').toBeLessThanOrEqual(MOST_GZIPPED_KB)
})

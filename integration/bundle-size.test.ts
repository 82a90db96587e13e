import { build } from 'esbuild'
import { expect, test } from 'vitest'
import { bundle, sizeAtStart } from '../bench/bundle.js'
import { here } from '../bench/measure.js'

// Today's gzipped KB, which must not creep up. The targets of 65 and 80 are not met: see docs/performance.md.
const ceilings = { atStart: 79, inAll: 92 }

test('an app with stream, chat() and Valibot tools stays within its size', async () => {
  const app = here('adapters/pawl.js')
  const { gzip, inputs } = await bundle(build, app)

  // A bundle that left the library out would be small too.
  expect(Object.keys(inputs)).toEqual(
    expect.arrayContaining(['dist/index.js', 'dist/chat.js', expect.stringContaining('node_modules/valibot/')]),
  )
  const remedy = '`npm run bench -- --only size` shows what it holds'
  expect(await sizeAtStart(build, app), `KB at start; ${remedy}`).toBeLessThanOrEqual(ceilings.atStart)
  expect(gzip, `KB in all; ${remedy}`).toBeLessThanOrEqual(ceilings.inAll)
})

/** The minified code of an app that imports these names from `pawl`, and nothing else. */
async function codeOf(...names) {
  const stdin = { contents: `export { ${names} } from 'pawl'`, resolveDir: here('..') }
  const { code } = await bundle(build, undefined, { entryPoints: undefined, stdin })
  return new TextDecoder().decode(code)
}

test('importing only user() costs a few hundred bytes', async () => {
  expect((await codeOf('user')).length).toBeLessThan(500)
})

test("a page that imports prepareSendMessagesRequest gets none of the server's code", async () => {
  const stdin = { contents: "export { prepareSendMessagesRequest } from 'pawl/http'", resolveDir: here('..') }
  const { code } = await bundle(build, undefined, { entryPoints: undefined, stdin })
  expect(code.length).toBeLessThan(500)
})

test.each([
  ['asTool', 'Give it a smaller task'],
  ['handoff', 'Only the agent in charge can hand'],
  ['durableTool', 'Its execute must do the same each time'],
])('only an app that imports %s holds its executor', async (name, words) => {
  expect(await codeOf('createAgent', 'run', 'tool')).not.toContain(words)
  expect(await codeOf('createAgent', 'run', 'tool', name)).toContain(words)
})

import { readFile, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { bundlePrograms, runTogether } from '../storage/processes.ts'

const folder = await bundlePrograms('shell')
afterAll(() => rm(folder, { recursive: true }))

const built = { stdout: 'Built.', outcome: { exit_code: 0 } }

test.each([
  ['while it waits', '', built],
  [
    'in the command',
    'ran\n',
    { stderr: expect.stringContaining('may or may not have taken effect'), outcome: { exit_code: 1 } },
  ],
  ['before the answer', 'ran\n', built],
])("a shell call whose process is killed %s runs once, and goes back in OpenAI's form", async (killAt, ran, output) => {
  const ledger = join(folder, killAt)
  await writeFile(ledger, '')
  async function start(job) {
    const args = [join(folder, 'threads.db'), JSON.stringify({ id: killAt, ledger, ...job })]
    const [outcome] = await runTogether(1, join(folder, 'shell.mjs'), 'better-sqlite3', ...args)
    return [outcome, await readFile(ledger, 'utf8')]
  }
  expect(await start({ killAt, leaseMs: 1000 })).toEqual([{ signal: 'SIGKILL' }, ran])
  expect(await start({})).toMatchObject([
    [
      { type: 'shell_call', call_id: 'c' },
      { type: 'shell_call_output', call_id: 'c', output: [output] },
    ],
    'ran\n',
  ])
})

import { expect, test } from 'vitest'
import { bundleSimulation, playBatch, seedsFrom } from '../../../../scripts/simulate-batch.ts'
import { faultRates, flaws } from './faults.ts'
import { changes } from './release.ts'
import { simulate } from './simulate.ts'

const each = (prefix: string, names: string) => names.split(' ').map((name) => `${prefix} ${name}`)
const entries = 'lease release turn step ask decision start child result end input background unstart durable call'
const failures = 'ok failed timeout denied expired cancelled invalid_input unknown_tool'

const toReach = [
  ...Object.keys(faultRates),
  ...flaws,
  ...each('kill before entry:', entries),
  ...each('kill after entry:', entries),
  ...each('deploy changes:', changes.join(' ')),
  ...each('approved tool runs at depth', '0 1 2'),
  ...each('tool runs in a wrapper:', 'slow twice swallow impatient'),
  ...each('tool result:', `${failures} outcome_unknown`),
  ...each('sub-agent result:', failures),
  ...each('durable tool result:', `${failures} outcome_unknown`),
  ...['ui', 'agui'].flatMap((name) => each(`the ${name} handler answers`, '200 409')),
  ...each(
    'run rejects:',
    'config plugin aborted decision no_progress runner storage thread_busy thread_paused turn_conflict',
  ),
  ...each('run ends: paused', '(pending) (deadline) (sleep)'),
  ...each('run ends: stopped', '(cancelled) (pending) (superseded)'),
  ...each('model call by', 'front back'),
  'a background result is delivered',
  'a background result is delivered again, after a rewind',
  'a call runs with amended arguments',
  'a due thread is woken',
  'a message is taken from the inbox',
  'a message is withdrawn',
  'a message joins a running turn',
  'a sub-agent inherits a history',
  'a sub-agent remembers an earlier call',
  'a run works for another caller',
  'a summary is compared',
  'a model call goes ahead of the store',
  'a watch is given part of a step',
  'a background call is withdrawn',
  'an unreadable message is dropped',
  'an event is compared',
  'a call waits for an unavailable tool',
  'a thread is read from a checkpoint',
  'a turn begins for the background',
  'a late append is written',
  'an old writer is fenced off',
  'answer is used',
  'history is summarised',
  'cached result is used',
  'failed sub-agent had an effect',
  'idempotent call runs again',
  "root's plugin gates a sub-agent's call",
  'sequential tool runs',
  'takeover from a live writer',
  'tool is retried',
  'tool starts early',
  'tools run in parallel',
]

test('1,500 seeded scenarios reach every kind of fault and break no invariant', { timeout: 300_000 }, async () => {
  const { counts, failures } = await playBatch(await bundleSimulation(), { seeds: seedsFrom(1, 1500), maxFailures: 5 })
  expect(failures, 'Replay one with: npm run simulate -- --seed N').toEqual([])
  expect(toReach.filter((what) => !counts[what])).toEqual([])
})

test('a seed replays exactly, and another seed plays differently', async () => {
  const traceOf = async (seed: number) => {
    const lines: string[] = []
    await simulate(seed, {}, (line) => lines.push(line))
    return lines
  }
  for (let seed = 1; seed <= 10; seed++) {
    const trace = await traceOf(seed)
    expect(await traceOf(seed + 1)).not.toEqual(trace)
    expect(await traceOf(seed)).toEqual(trace)
  }
})

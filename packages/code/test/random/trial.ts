import { answer, approve, createAgent, deny, memoryThread, readThread, resume, run, tool } from 'pawl'
import * as v from 'valibot'
import { expect, vi } from 'vitest'
import { macrotasks } from '../../../core/test/durable/support.ts'
import { call, scripted } from '../../../core/test/support.ts'
import { generateProgram, seeded } from './generate.ts'

const toolOptions = {
  read: { readOnly: true },
  write: {},
  idempotent: { idempotent: true },
  gated: { approval: true },
  ordered: { sequential: true, idempotent: true },
  flaky: { idempotent: true },
}
const maxRuns = 200
const maxKills = 2

/**
 * Runs one random program to its end, in a new "process" after each pause and each kill, and checks what happened
 * against a ledger of the effects. The clock must be fake.
 */
export async function trial(seed, { makeTool, extras }) {
  const below = seeded(seed)
  const code = generateProgram(below, [...Object.keys(toolOptions), ...extras])
  const world = { below, code, makeTool, effects: [], approved: new Set(), toolConcurrency: [2, 99, 99][below(3)] }
  const counts = { kills: 0, pauses: 0 }
  let entries = []
  vi.setSystemTime(1e12)

  for (let runs = 0; runs < maxRuns; runs++) {
    const input = entries.length === 0 ? 'Go' : await decide(world, entries)
    const life = counts.kills < maxKills && below(3) === 0 ? below(25) : Infinity
    const ending = await runProcess(world, entries, input, life)
    entries = ending.entries
    if (ending.result?.status === 'done') return { ...counts, ...check(world, ending.result.toolResults[0], counts) }
    counts[ending.result ? 'pauses' : 'kills']++
    // Long enough for a dead process's lease to lapse, and for some sleeps to end.
    vi.setSystemTime(Date.now() + 61_000 + below(1000))
  }
  throw new Error(`The program did not end in ${maxRuns} runs.`)
}

/** Decides some of the open requests, so that others stay open across runs. */
async function decide({ below, approved }, entries) {
  const { pending } = await readThread(memoryThread(entries))
  const decisions = pending
    .filter(() => below(3) > 0)
    .map(({ id, kind, input }) => {
      if (kind === 'answer') return answer(id, 'answered')
      if (below(4) === 0) return (approved.delete(JSON.stringify(input)), deny(id))
      return (approved.add(JSON.stringify(input)), approve(id))
    })
  return decisions.length > 0 ? decisions : resume()
}

/** One `run`, which is killed after `life` appends and effects. It then has no result, and leaves what it had stored. */
async function runProcess(world, entries, input, life) {
  const { below, effects } = world
  const stored = memoryThread(JSON.parse(JSON.stringify(entries)))
  const controller = new AbortController()
  let leftBehind

  async function moment() {
    await macrotasks(below(4) === 0 ? below(4) : 0)
    if (leftBehind) return
    vi.setSystemTime(Date.now() + below(3))
    if (life-- > 0) return
    leftBehind = stored.read()
    controller.abort()
  }

  async function append(...args) {
    await moment()
    const outcome = await stored.append(...args)
    await moment()
    return outcome
  }

  const tools = Object.entries(toolOptions).map(([name, options]) =>
    tool({
      name,
      parameters: v.looseObject({ label: v.string() }),
      ...options,
      async execute(given, { idempotencyKey }) {
        await moment()
        const isApproved = world.approved.has(JSON.stringify(given))
        if (!leftBehind) effects.push({ name, input: given, idempotencyKey, isApproved })
        await moment()
        if (name === 'flaky' && given.random < 0.6) throw new Error('It broke.')
        return `did ${given.label}`
      },
    }),
  )
  const runner = scripted(call('run_code', { code: world.code }))
  const agent = createAgent({ runner, tools: [world.makeTool(tools)], toolConcurrency: world.toolConcurrency })
  const options = { thread: { ...stored, append }, signal: controller.signal, leaseMs: 60_000 }
  const result = await run(agent, input, options).catch((error) => {
    if (!leftBehind) throw error
  })
  return leftBehind ? { entries: await leftBehind } : { result, entries: await stored.read() }
}

function check({ effects }, result, { kills }) {
  const labels = new Set(effects.map(({ input }) => input.label))
  for (const label of labels) {
    const [first, ...repeats] = effects.filter(({ input }) => input.label === label)
    const { idempotent, readOnly, approval } = toolOptions[first.name]
    expect(repeats.length, `repeats of ${label}`).toBeLessThanOrEqual(idempotent || readOnly ? kills : 0)
    for (const repeat of repeats) expect(repeat, `a repeat of ${label}`).toEqual(first)
    if (approval) expect(first.isApproved, `approval of ${label}`).toBe(true)
  }
  expect(new Set(effects.map(({ idempotencyKey }) => idempotencyKey)).size, 'idempotency keys').toBe(labels.size)

  // Only a kill in the middle of a write may keep a program from its end.
  if (!result.ok) expect([result.code, kills > 0], result.error).toEqual(['outcome_unknown', true])
  for (const outcome of result.output?.result ?? []) {
    const [, label, output, code] = /^(.*?)(?:=(.*)|!(.*))$/.exec(outcome)
    if (code)
      expect([code, labels.has(label)], outcome).toBeOneOf([
        ['failed', true],
        ['denied', false],
      ])
    else expect(output).toBeOneOf(labels.has(label) ? [`did ${label}`] : ['answered', 'rested'])
  }
  return { effects: effects.length, unknown: result.ok ? 0 : 1 }
}

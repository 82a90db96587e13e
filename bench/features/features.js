// Each feature has a `usual` size, and makes a turn of any size. The model is a function, so only Pawl is timed.
import {
  asTool,
  createAgent,
  durableTool,
  handoff,
  hasToolCall,
  hasToolError,
  record,
  repeatedCalls,
  run,
  send,
  stateKey,
  stepCountIs,
  tool,
} from 'pawl'
import { codeMode, quickjs } from 'pawl/code'
import { fromOpenAI } from 'pawl/import'
import { compaction, guard, largeResults, toolSearch } from 'pawl/plugins'
import { skills } from 'pawl/skills'
import * as v from 'valibot'
import { range } from '../measure.js'

/** Every turn ends with this word. */
export const lastWord = 'Finished'

const say = (content) => ({ type: 'message', role: 'assistant', content })
const call = (name, input = {}) => ({
  type: 'tool_call',
  id: crypto.randomUUID(),
  name,
  arguments: JSON.stringify(input),
})
const prose = (bytes) => 'Zoë’s "parcel" left.\n'.repeat(bytes / 21)

const look = tool({ name: 'look', parameters: v.looseObject({}), execute: () => prose(500) })
const lookThat = (work) =>
  tool({ name: 'look', parameters: v.looseObject({}), execute: async (input, ctx) => (await work(input, ctx)) ?? 'ok' })
const looks = (count) => range(count, (step) => call('look', { step }))
const rowsOf = (count) => range(count, (id) => ({ id, name: `Row ${id}`, tags: ['a', 'b'] }))
const rowsSchema = v.array(v.object({ id: v.number(), name: v.string(), tags: v.array(v.string()) }))
const rows = stateKey('rows', rowsSchema, [])
const addRow = (id, ctx) => rows.set(ctx, (earlier) => [...earlier, { id, name: `Row ${id}`, tags: ['a', 'b'] }])
const count = stateKey('count', v.number(), 0)
const summarising = (maxTokens) => compaction({ runner: async () => ({ items: [say('The work so far.')] }), maxTokens })

/** A model that gives each of `responses` in turn, and then the last word. */
function scripted(responses) {
  let step = 0
  return async () => ({ items: [responses[step++] ?? say(lastWord)].flat() })
}

const agentOf = (responses, options) =>
  createAgent({ runner: scripted(responses), tools: [look], maxToolIterations: 100_000, ...options })

async function streaming(count, { emit }) {
  for (let n = 0; n < count; n++) {
    emit({ type: 'text.delta', delta: 'word ' })
    // A real model's deltas arrive over many turns of the event loop.
    if (n % 50 === 0) await new Promise(setImmediate)
  }
  emit({ type: 'text.delta', delta: lastWord })
  return { items: [say('word '.repeat(count) + lastWord)] }
}

const steps = (options) => ({ usual: 30, agent: (size) => agentOf(looks(size), options?.()) })
const growingState = (patchFor) => ({
  usual: 100,
  agent: (size) => agentOf(looks(size), { tools: [lookThat(({ step }, ctx) => ctx.setState(patchFor(step, ctx)))] }),
})
const inOneCall = (usual, work) => ({
  usual,
  agent: (size) => agentOf(looks(1), { tools: [lookThat((_input, ctx) => work(size, ctx))] }),
})
const earlierTurns = (plugins) => ({
  usual: 30,
  agent: () => agentOf(looks(1), { plugins: plugins() }),
  async seed(size, thread) {
    for (let turn = 0; turn < size; turn++) await run(agentOf(looks(1), { plugins: plugins() }), 'Go', { thread })
  },
})
const sandbox = quickjs()
const inBackground = { tools: [{ ...look, approval: true, background: true }] }

/** `agent(size)` is good for one turn. `seed(size, thread)` fills the thread before that, and is not timed. */
export const features = {
  deltas: { usual: 1000, agent: (size) => createAgent({ runner: (request) => streaming(size, request) }) },
  'guarded-deltas': {
    usual: 1000,
    agent: (size) =>
      createAgent({ runner: (request) => streaming(size, request), plugins: [guard({ output: (text) => text })] }),
  },
  steps: steps(),
  'read-only-steps': steps(() => ({ tools: [{ ...look, readOnly: true }] })),
  'cached-steps': steps(() => ({ tools: [{ ...look, readOnly: true, cache: true }] })),
  'stop-conditions': steps(() => ({
    stopConditions: [stepCountIs(1e6), hasToolCall('submit'), hasToolError(), repeatedCalls()],
  })),
  compaction: steps(() => ({ plugins: [summarising(3000)] })),
  'large-results': steps(() => ({ plugins: [largeResults({ maxChars: 400 })] })),
  'state-keys': growingState((step) => ({ [`note_${step}`]: `Saw ${step}` })),
  'state-list': growingState((step, { state }) => ({ notes: [...(state.notes ?? []), `Saw ${step}`] })),
  'state-objects': growingState((step, { state }) => ({ rows: [...(state.rows ?? []), { step, tags: ['a', 'b'] }] })),
  'typed-state': {
    usual: 100,
    agent: (size) => agentOf(looks(size), { tools: [lookThat(({ step }, ctx) => addRow(step, ctx))] }),
  },
  'state-updates': inOneCall(100, (size, ctx) => void range(size, () => count.set(ctx, (n) => n + 1))),
  'parallel-calls': { usual: 30, agent: (size) => agentOf([looks(size)]) },
  'sequential-calls': {
    usual: 30,
    agent: (size) => agentOf([looks(size)], { tools: [{ ...look, sequential: true }] }),
  },
  'background-calls': { usual: 10, agent: (size) => agentOf([looks(size)], inBackground) },
  'beside-open-requests': {
    usual: 10,
    agent: () => agentOf([], inBackground),
    seed: (size, thread) => run(agentOf([looks(size)], inBackground), 'Go', { thread }),
  },
  'sub-agents': {
    usual: 10,
    agent(size) {
      const helper = asTool(agentOf([]), { name: 'helper' })
      return agentOf([range(size, (n) => call('helper', { input: `Task ${n}` }))], { tools: [helper] })
    },
  },
  'sub-agent-steps': {
    usual: 30,
    agent: (size) =>
      agentOf([call('helper', { input: 'Go' })], { tools: [asTool(agentOf(looks(size)), { name: 'helper' })] }),
  },
  handoffs: {
    usual: 10,
    agent(size) {
      const runner = scripted(range(size, () => call('pass')))
      const passing = (name, other) => agentOf([], { name, runner, tools: [handoff(other, { name: 'pass' })] })
      const [first, second] = [passing('first', () => second), passing('second', () => first)]
      return first
    },
  },
  'durable-steps': {
    usual: 30,
    agent(size) {
      async function execute(_input, ctx) {
        for (let n = 0; n < size; n++) await ctx.step(`step-${n}`, () => n)
      }
      return agentOf([call('job')], { tools: [durableTool({ name: 'job', execute })] })
    },
  },
  'searchable-tools': {
    usual: 100,
    agent(size) {
      const hidden = range(size, (n) => ({ ...look, name: `shelf_${n}`, description: `Reads shelf ${n}` }))
      return agentOf([call('search_tools', { query: 'shelf_7' }), call('shelf_7')], { plugins: [toolSearch(hidden)] })
    },
  },
  arguments: {
    usual: 500,
    agent: (size) =>
      agentOf([call('save', { rows: rowsOf(size) })], {
        tools: [tool({ name: 'save', parameters: v.object({ rows: rowsSchema }), execute: () => 'ok' })],
      }),
  },
  'result-rows': inOneCall(500, rowsOf),
  'result-text': inOneCall(50_000, prose),
  progress: inOneCall(300, (size, ctx) => void range(size, (done) => ctx.progress({ done }))),
  warnings: inOneCall(
    20,
    (size, ctx) => void range(size, (n) => ctx.warn({ code: 'late', message: `Row ${n} is late.` })),
  ),
  'data-parts': inOneCall(
    100,
    (size, ctx) => void rowsOf(size).forEach((data) => ctx.write({ name: 'row', id: `${data.id}`, data })),
  ),
  'typed-output': {
    usual: 500,
    agent: (size) =>
      agentOf([say(JSON.stringify({ rows: rowsOf(size), lastWord }))], { output: v.looseObject({ rows: rowsSchema }) }),
  },
  'code-mode-calls': {
    usual: 20,
    agent(size) {
      const code = `for (let step = 0; step < ${size}; step++) await tools.look({ step })`
      return agentOf([call('run_code', { code })], { tools: [codeMode({ tools: [look], sandbox })] })
    },
  },
  skills: {
    usual: 20,
    agent(size) {
      const fileOf = (n) => [
        `skill-${n}/SKILL.md`,
        `---\nname: skill-${n}\ndescription: Does job ${n}.\n---\n${prose(2000)}`,
      ]
      return agentOf([call('load_skill', { name: 'skill-7' })], {
        plugins: [skills(Object.fromEntries(range(size, fileOf)))],
      })
    },
  },
  'queued-messages': {
    usual: 9,
    agent: () => agentOf([]),
    async seed(size, thread) {
      for (let n = 0; n < size; n++) await send(thread, `Message ${n}`)
    },
  },
  'imported-messages': {
    usual: 200,
    agent: () => agentOf([]),
    seed(size, thread) {
      const messages = range(size, (n) => ({ role: n % 2 ? 'assistant' : 'user', content: prose(300) }))
      return run(agentOf([]), record(fromOpenAI(messages)), { thread })
    },
  },
  'earlier-turns': earlierTurns(() => []),
  'compacted-turns': earlierTurns(() => [summarising(3000)]),
}

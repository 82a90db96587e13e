// How the CPU time of one turn grows with its steps. The model is a function, so only the loop and its hooks are timed.
import assert from 'node:assert/strict'
import { createAgent, hasToolCall, hasToolError, repeatedCalls, run, stepCountIs } from 'pawl'
import { compaction, guard, largeResults, toolSearch } from 'pawl/plugins'
import { cpu } from '../measure.js'
import { range } from '../scenario.js'

const say = (content) => ({ items: [{ type: 'message', role: 'assistant', content }] })
const call = (name, args) => ({ name, arguments: JSON.stringify(args) })

const look = { name: 'look', parameters: {}, execute: ({ step }) => `Step ${step}. ${'All is well. '.repeat(40)}` }
const hidden = range(100, (at) => ({ ...look, name: `look_${at}`, description: `Reads shelf ${at}` }))
const summarising = (maxTokens) => compaction({ runner: async () => say('The work so far.'), maxTokens })

/** A tool that also changes the state. */
function noting(patchFor) {
  function execute(input, ctx) {
    ctx.setState(patchFor(input, ctx))
    return look.execute(input)
  }
  return { ...look, execute }
}

function searchThenCall(step) {
  const name = `look_${Math.floor(step / 2) % 20}`
  return step % 2 ? call(name, { step }) : call('search_tools', { query: name })
}

/** The options of each case's agent, and the call that its model makes at each step if that is not `look`. */
export const cases = {
  'No plugin': {},
  '`largeResults`': { plugins: [largeResults({ maxChars: 400 })] },
  '`compaction`': { plugins: [summarising(8000)] },
  '`compaction`, never reached': { plugins: [summarising(10_000_000)] },
  '`largeResults` and `compaction`': { plugins: [largeResults({ maxChars: 400 }), summarising(8000)] },
  '`toolSearch` with `keepCache: false`': {
    plugins: [toolSearch(hidden, { keepCache: false })],
    callFor: searchThenCall,
  },
  '`toolSearch`': { plugins: [toolSearch(hidden)], callFor: searchThenCall },
  '`guard`': { plugins: [guard({ input: (text) => text, output: (text) => text })] },
  '`stepCountIs`': { stopConditions: [stepCountIs(1_000_000)] },
  '`hasToolCall`': { stopConditions: [hasToolCall('submit')] },
  '`hasToolError`': { stopConditions: [hasToolError()] },
  '`repeatedCalls`': { stopConditions: [repeatedCalls()] },
  'State: a new key each step': { tools: [noting(({ step }) => ({ [`note_${step}`]: `Saw ${step}` }))] },
  'State: a list that grows': {
    tools: [noting(({ step }, { state }) => ({ notes: [...(state.notes ?? []), `Saw ${step}`] }))],
  },
}

/** CPU milliseconds of a turn of 100 steps, and of one of 1,000. */
export async function growth({ name }) {
  const { callFor = (step) => call('look', { step }), ...options } = cases[name]

  async function measure(steps) {
    let step = 0
    const runner = async () =>
      step === steps ? say('Done.') : { items: [{ type: 'tool_call', id: `call_${step}`, ...callFor(step++) }] }
    const agent = createAgent({ runner, tools: [look], ...options, maxToolIterations: steps + 1 })
    async function turn() {
      step = 0
      const { toolResults } = await run(agent, 'Go')
      assert.equal(toolResults.filter(({ ok }) => ok).length, steps, 'a call failed')
    }
    // A sample of either size has the same number of steps, so that garbage collection falls on both alike.
    const batch = 1000 / steps
    return (await cpu(turn, { warm: 3 * batch, samples: 5, batch })) / 1000
  }

  // The first pass is thrown away. Otherwise whichever size came first would pay for compiling the loop.
  for (const steps of [100, 1000]) await measure(steps)
  return { 'ms, 100 steps': await measure(100), 'ms, 1,000 steps': await measure(1000) }
}

import { createAgent, durableTool, memoryThread, run } from 'pawl'
import { call, scripted } from '../support.ts'

/** An agent whose model calls the durable tool `flow` once in each turn. */
export function flowAgent(execute, { tool, ...options } = {}) {
  return createAgent({
    runner: scripted(call('flow')),
    tools: [durableTool({ name: 'flow', execute, ...tool })],
    ...options,
  })
}

/** Starts a turn of `flowAgent`. `carryOn(input)` runs the same agent on the same thread again. */
export async function startFlow(execute, options, runOptions) {
  const agent = flowAgent(execute, options)
  const thread = memoryThread()
  const carryOn = (input, more) => run(agent, input, { thread, ...more })
  return { ...(await carryOn('Go', runOptions)), carryOn }
}

/** The result that the model gets for a durable tool that never has to wait. */
export const outcomeOf = async (execute, options) => (await startFlow(execute, options)).toolResults[0]

export const timesRun = (...tools) => tools.map(({ execute }) => execute.mock.calls.length)

/** Lets `count` macrotasks pass. */
export async function macrotasks(count) {
  for (let passed = 0; passed < count; passed++) await new Promise(setImmediate)
}

import { createAgent, hasToolCall, hasToolError, MaxToolIterationsError, run, stepCountIs } from 'pawl'
import * as v from 'valibot'
import { expect, test } from 'vitest'
import { call, codes, rejection, scripted, spyTool } from '../support.ts'

const endless = (options) =>
  createAgent({ runner: async () => ({ items: [call('look')] }), tools: [spyTool('look')], ...options })

test('an agent may make 20 model calls by default', async () => {
  expect((await rejection(run(endless(), 'Go'), MaxToolIterationsError)).result.iterations).toBe(20)
})

test('stepCountIs raises that default, but not a limit that was given', async () => {
  const stopConditions = [stepCountIs(30)]
  expect(await run(endless({ stopConditions }), 'Go')).toMatchObject({ reason: 'step_count', iterations: 30 })
  const limited = run(endless({ stopConditions, maxToolIterations: 3 }), 'Go')
  expect((await rejection(limited, MaxToolIterationsError)).result.iterations).toBe(3)
})

test('hasToolCall lets the model mend a call that was invalid or not allowed', async () => {
  const agent = createAgent({
    runner: scripted(call('submit', { score: 1 }), call('submit', { score: 'high' }), call('submit', { score: 9 })),
    tools: [spyTool('submit', { parameters: v.object({ score: v.number() }) })],
    dynamicParams: ({ iterations }) => (iterations === 0 ? { toolChoice: 'none' } : {}),
    stopConditions: [hasToolCall('submit')],
  })
  const result = await run(agent, 'Go')
  expect([result.reason, codes(result)]).toEqual(['has_tool_call', ['unknown_tool', 'invalid_input', 'ok']])
})

test.each([
  ['hasToolCall', hasToolCall],
  ['hasToolError', hasToolError],
])('%s warns of a tool that the agent cannot have', async (_name, condition) => {
  const stopConditions = [condition('lok'), stepCountIs(3)]
  const { warnings } = await run(endless({ stopConditions }), 'Go')
  expect(warnings).toEqual([{ code: 'unknown_stop_tool', message: expect.stringContaining('"lok"') }])
  const plugins = [{ name: 'more', extendTools: () => [] }]
  expect((await run(endless({ stopConditions, plugins }), 'Go')).warnings).toEqual([])
})

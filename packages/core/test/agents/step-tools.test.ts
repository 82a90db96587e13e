import { approve, createAgent, memoryThread, readThread, resume, run } from 'pawl'
import { describe, expect, test } from 'vitest'
import { call, codes, rejection, scripted, spyTool } from '../support.ts'

const live = spyTool('pay', {}, () => 'live')
const trial = spyTool('pay', { approval: true }, () => 'trial')
const close = spyTool('close', {}, (_, ctx) => ctx.setState({ closed: true }))
const offer = { tools: [trial, close] }

const agentWith = (dynamicParams, options = {}) =>
  createAgent({ runner: scripted([call('pay'), call('close')]), tools: [live, close], dynamicParams, ...options })

async function approveIn(agent, { pending, thread }) {
  return run(agent, approve(pending[0].id), { thread: memoryThread(await thread.read()) })
}

describe('a tool that dynamicParams brought', () => {
  test.each([
    ['the usage', ({ usage }) => (usage.modelCalls === 0 ? offer : {})],
    ['state that another call changes', ({ state }) => (state.closed ? {} : offer)],
    ['state that it changes', (ctx) => (ctx.state.offered ? {} : (ctx.setState({ offered: true }), offer))],
    [
      'state that it has just set',
      (ctx) => (ctx.setState({ n: (ctx.state.n ?? 0) + 1 }), ctx.state.n === 1 ? offer : {}),
    ],
  ])('is the one that runs after a pause, if the hook goes by %s', async (_, hook) => {
    const agent = agentWith(hook)
    expect((await approveIn(agent, await run(agent, 'go'))).toolResults[0].output).toBe('trial')
  })

  test('is found with the state of the try that got the response, which the replay leaves alone', async () => {
    const hook = (ctx) => (ctx.setState({ tries: (ctx.state.tries ?? 0) + 1 }), ctx.state.tries === 2 ? offer : {})
    const failed = await rejection(run(agentWith(hook, { runner: () => Promise.reject(new Error('down')) }), 'go'))
    const agent = agentWith(hook)
    const result = await approveIn(agent, await run(agent, resume(), { thread: failed.result.thread }))
    expect(result.toolResults[0].output).toBe('trial')
    expect((await readThread(result.thread)).state.tries).toBe(3)
  })

  test('is never replaced by the tool of that name in the list', async () => {
    const paused = await run(
      agentWith(() => offer),
      'go',
    )
    expect(codes(await approveIn(agentWith(undefined), paused))).toEqual(['unknown_tool', 'ok'])
  })

  test('never replaces the tool of the list that was called', async () => {
    const paused = await run(agentWith(undefined, { tools: [{ ...live, approval: true }, close] }), 'go')
    expect(
      (
        await approveIn(
          agentWith(() => offer),
          paused,
        )
      ).toolResults[0].output,
    ).toBe('live')
  })
})

import { createAgent, run, RunnerError } from 'pawl'
import { describe, expect, test } from 'vitest'
import { call, rejection, scripted, spyTool } from '../support.ts'

describe('users of one agent stay apart', () => {
  test.each([false, true])('when a runner throws one error object (frozen: %s) for both', async (frozen) => {
    const shared = new RunnerError('circuit open', { kind: 'server' })
    const agent = createAgent({ runner: () => Promise.reject(frozen ? Object.freeze(shared) : shared) })
    const errors = await Promise.all(['a', 'b'].map((turnId) => rejection(run(agent, 'go', { turnId }), RunnerError)))
    expect(errors.map(({ result, kind, message }) => [result.turnId, kind, message])).toEqual(
      ['a', 'b'].map((turnId) => [turnId, 'server', 'circuit open']),
    )
  })

  test('when a tool changes a nested default in place', async () => {
    const add = spyTool('add', {}, (_, { state, turnId }) => (state.cart.items.push(turnId), state.cart.items))
    const initialState = { cart: { items: [] } }
    initialState.cart.self = initialState.cart
    const agent = createAgent({ runner: scripted(call('add')), tools: [add], initialState })
    await run(agent, 'go', { turnId: 'a' })
    expect((await run(agent, 'go', { turnId: 'b' })).toolResults[0].output).toEqual(['b'])
  })
})

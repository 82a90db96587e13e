import {
  answer,
  approve,
  asTool,
  cancel,
  createAgent,
  DecisionError,
  deny,
  hasToolError,
  readThread,
  resume,
  run,
  RunnerError,
  send,
  tool,
} from 'pawl'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { afterCrash, call, rejection, say, spyTool } from '../support.ts'
import {
  amountsPaid,
  backgroundDesk,
  begin,
  depths,
  desk,
  drain,
  endings,
  keep,
  lines,
  pass,
  pausedDesk,
  slowTool,
  soon,
  transcript,
  useFakeClock,
} from './desk.ts'

useFakeClock()

const deliveries = (items) => items.filter((item) => item.deliversCallId)

test("with whilePaused: 'cancel' a new message cancels an open request", async () => {
  const { agent, thread } = await pausedDesk()
  expect((await run(agent, 'thanks', { thread, whilePaused: 'cancel' })).pending).toEqual([])
  expect(await endings(thread)).toEqual(['cancelled', 'done'])
})

describe.each(depths)("with whilePaused: 'keep', %i sub-agents deep,", (depth) => {
  test('a message supersedes the turn, and the model is shown that the call is pending', async () => {
    const { thread, requests } = await backgroundDesk({ depth })
    expect(await endings(thread)).toEqual(['superseded', 'done'])
    expect(lines(requests.at(-1).items)).toEqual(['user: refund 40', 'result: pending', 'user: thanks'])
    expect(requests.at(-1).items[2]).toMatchObject({ ok: false, error: expect.stringContaining('told the outcome') })
  })

  test('the request stays listed through later turns, whatever their whilePaused', async () => {
    const { agent, thread, id } = await backgroundDesk({ depth })
    const pending = [{ id, toolName: 'refund', input: { amount: 40 }, background: true, path: { length: depth } }]
    for (const whilePaused of ['cancel', 'refuse', 'keep']) {
      expect(await run(agent, 'hello', { thread, whilePaused })).toMatchObject({ status: 'done', pending })
    }
    expect((await readThread(thread)).pending).toMatchObject(pending)
  })

  test('an approval begins a turn, pays and gives the answer, and a repeat gives that turn', async () => {
    const { agent, thread, id, refund } = await backgroundDesk({ depth })
    const result = await run(agent, approve(id), { thread, context: 'manager' })
    expect(result).toMatchObject({ status: 'done', text: 'paid 40', pending: [] })
    await run(agent, 'bye', { thread })
    expect(await run(agent, approve(id), { thread })).toEqual(result)
    expect(refund.execute.mock.calls).toMatchObject([[{ amount: 40 }, { context: 'manager' }]])
  })

  test.each([
    ['an id of its own', 'approval'],
    ['the id of the turn that asked', 'ask'],
  ])('an approval with %s may be repeated, whichever turn acts on it', async (_, turnId) => {
    for (const lastMessage of ['hello', 'refund 5']) {
      const { agent, thread, id, refund } = await backgroundDesk({ depth })
      await run(agent, lastMessage, { thread })
      const result = await run(agent, approve(id), { thread, turnId })
      expect(await run(agent, approve(id), { thread, turnId })).toEqual(result)
      expect(amountsPaid(refund)).toEqual([40])
    }
  })

  test('an approval that was sent in time counts, though the running turn meets it after the expiry', async () => {
    const { agent, thread, id, hold } = await backgroundDesk({ depth, refund: { approvalTtlMs: 1000 } })
    const gate = hold('hello')
    const { result } = await begin(agent, 'hello', { thread })
    await send(thread, approve(id))
    await pass(2000)
    gate.open()
    expect((await soon(result)).text).toBe('paid 40')
  })

  test("the result comes once, under a made-up call, and never as the user's words", async () => {
    const { agent, thread, id, requests } = await backgroundDesk({ depth })
    await run(agent, approve(id), { thread })
    await run(agent, 'bye', { thread })
    const { items } = requests.at(-1)
    const [, original] = items
    expect(deliveries(items)).toMatchObject([
      { name: original.name, arguments: original.arguments, deliversCallId: original.id },
    ])
    expect(lines(items).slice(2)).toEqual([
      'user: thanks',
      'assistant: Re: thanks',
      'result: paid 40',
      'assistant: paid 40',
      'user: bye',
    ])
  })

  test("listeners get the outcome under the call's first id", async () => {
    const { agent, thread, id, requests } = await backgroundDesk({ depth })
    const events = []
    await run(agent, approve(id), { thread, onEvent: (event) => events.push(event) })
    const results = events.filter(({ type, path }) => type === 'tool.result' && path.length === 0)
    expect(results).toMatchObject([{ toolCallId: requests.at(-1).items[1].id, result: { output: 'paid 40' } }])
  })

  test('a denial is delivered', async () => {
    const { agent, thread, id } = await backgroundDesk({ depth })
    expect((await run(agent, deny(id), { thread })).text).toBe('denied')
    await rejection(run(agent, approve(id), { thread }), DecisionError)
  })

  test('an expiry makes the thread due, and is delivered', async () => {
    const { agent, thread } = await backgroundDesk({ depth, refund: { approvalTtlMs: 1000 } })
    expect((await readThread(thread)).dueAt).toBe(Date.now() + 1000)
    await pass(1000)
    expect(await run(agent, resume(), { thread })).toMatchObject({ text: 'expired', pending: [] })
  })

  test('the same call again makes no second request, and a reworded one does', async () => {
    const { agent, thread, id, refund } = await backgroundDesk({ depth })
    expect(await run(agent, 'refund 40', { thread })).toMatchObject({ text: 'pending', pending: [{ id }] })
    await run(agent, approve(id), { thread })
    expect(amountsPaid(refund)).toEqual([40])
    await run(agent, 'refund 40', { thread })
    expect((await run(agent, 'refund 41', { thread, ...keep })).pending).toHaveLength(2)
  })

  test('a call that can move does so before the model is next called', async () => {
    const { agent, thread, id, requests } = await backgroundDesk({ depth })
    await send(thread, approve(id))
    await run(agent, 'any news?', { thread })
    expect(lines(requests.at(-1).items).slice(-2)).toEqual(['user: any news?', 'result: paid 40'])
  })

  test('a call runs with the context of the run that moves it, not of the one that made it', async () => {
    const { agent, thread, refund } = desk({ depth })
    const { pending } = await run(agent, 'refund 40', { thread, context: 'maker' })
    await run(agent, 'thanks', { thread, context: 'maker', ...keep })
    await send(thread, approve(pending[0].id))
    await run(agent, 'any news?', { thread, context: 'holder' })
    expect(refund.execute.mock.calls).toMatchObject([[{ amount: 40 }, { context: 'holder' }]])
  })

  test('an approval sent in mid-answer is paid and told in that same turn', async () => {
    const { agent, thread, id, hold } = await backgroundDesk({ depth })
    const gate = hold('hello')
    const { result } = await begin(agent, 'hello', { thread })
    await send(thread, approve(id))
    gate.open()
    expect(await soon(result)).toMatchObject({ text: 'paid 40', pending: [] })
  })

  test('a call that a crash cut short goes on with its first idempotency key', async () => {
    const ship = slowTool('ship', { idempotent: true })
    const { agent, thread } = desk({ depth, tools: [ship.tool] })
    await begin(agent, 'ship', { thread })
    const remains = await afterCrash(thread)
    const { result } = await begin(agent, 'thanks', { thread: remains, ...keep })
    ship.finish()
    expect((await soon(result)).text).toBe('ship done')
    const [first, second] = ship.tool.execute.mock.calls.map(([, ctx]) => ctx.idempotencyKey)
    expect(second).toBe(first)
  })

  test('sequential calls keep their order, in whatever order they are approved', async () => {
    const { agent, thread, refund } = desk({ depth, refund: { sequential: true } })
    await run(agent, 'refund 1, refund 2', { thread })
    const [first, second] = (await run(agent, 'thanks', { thread, ...keep })).pending
    expect(await run(agent, approve(second.id), { thread })).toMatchObject({ status: 'stopped', reason: 'pending' })
    expect((await readThread(thread)).dueAt).toBeUndefined()
    await run(agent, approve(first.id), { thread })
    expect(amountsPaid(refund)).toEqual([1, 2])
  })

  test('an approval is paid while another turn is paused, and told once that turn goes on', async () => {
    const { agent, thread, id, refund } = await backgroundDesk({ depth })
    const other = (await run(agent, 'refund 5', { thread })).pending.find((request) => request.id !== id)
    expect(await run(agent, approve(id), { thread })).toMatchObject({ status: 'paused', pending: [{ id: other.id }] })
    expect(amountsPaid(refund)).toEqual([40])
    await drain(agent, thread)
    await run(agent, approve(other.id), { thread })
    expect((await transcript(thread)).filter((line) => line.startsWith('result: paid'))).toEqual([
      'result: paid 5',
      'result: paid 40',
    ])
  })

  test('an answer that does not fit is dropped, and the thread does not stay due', async () => {
    const { agent, thread } = desk({ depth, tools: [tool({ name: 'rate', output: v.number() })] })
    await run(agent, 'rate', { thread })
    const [{ id }] = (await run(agent, 'thanks', { thread, ...keep })).pending
    await rejection(run(agent, answer(id, 'five'), { thread }), DecisionError)
    expect(await endings(thread)).toHaveLength(2)
    await send(thread, answer(id, 'five'))
    await drain(agent, thread)
    expect((await run(agent, answer(id, 5), { thread })).text).toBe('5')
  })
})

describe('a sub-agent in the background', () => {
  test('counts in the usage of the turn that advances it', async () => {
    const { agent, thread, id } = await backgroundDesk({ depth: 2 })
    const { usage, usageByModel } = await run(agent, approve(id), { thread })
    expect(usage.modelCalls).toBe(3)
    expect(usageByModel).toMatchObject({ small: { modelCalls: 2 }, large: { modelCalls: 1 } })
    expect((await readThread(thread)).turns.map((turn) => turn.usage.modelCalls)).toEqual([3, 1, 3])
  })

  test("is bound by that turn's budget", async () => {
    let isOver = false
    const { agent, thread, id } = await backgroundDesk({ depth: 2, budget: { check: () => isOver } })
    isOver = true
    expect(await run(agent, approve(id), { thread })).toMatchObject({ reason: 'budget', usage: { modelCalls: 0 } })
    await drain(agent, thread)
  })

  test('interrupts nothing with a retryable error, which makes the thread due', async () => {
    let isDown = true
    const billing = createAgent({
      runner() {
        if (isDown) throw new RunnerError('Overloaded', { retryable: true, retryAfterMs: 5000 })
        return { items: [say('paid 40')] }
      },
    })
    const tools = [asTool(billing, { name: 'billing', onError: 'interrupt' })]
    const agent = createAgent({ runner: ({ items }) => ({ items: [respond(items.at(-1))] }), tools })
    const respond = ({ content, output }) =>
      content === 'refund' ? call('billing', { input: 'pay' }) : say(output ?? 'ok')
    const { thread } = (await rejection(run(agent, 'refund'), RunnerError)).result
    expect((await run(agent, 'thanks', { thread, ...keep })).status).toBe('done')
    expect((await readThread(thread)).dueAt).toBe(Date.now() + 5000)
    isDown = false
    await pass(5000)
    expect((await run(agent, resume(), { thread })).text).toBe('paid 40')
  })
})

describe('background: true', () => {
  test.each([
    ['a tool', { refund: { background: true } }],
    ['a sub-agent', { depth: 2, delegate: { background: true } }],
  ])('on %s lets the turn go on in place of pausing', async (_, options) => {
    const { agent, thread } = desk(options)
    const result = await run(agent, 'refund 40', { thread })
    expect(result).toMatchObject({ status: 'done', text: 'pending', pending: [{ background: true }] })
    expect((await run(agent, approve(result.pending[0].id), { thread })).text).toBe('paid 40')
  })

  test('is no error for hasToolError()', async () => {
    const { agent } = desk({ refund: { background: true }, stopConditions: [hasToolError()] })
    expect(await run(agent, 'refund 40')).toMatchObject({ status: 'done', text: 'pending' })
  })

  test('changes nothing for a call that need not wait', async () => {
    const { agent, thread } = desk({ refund: { background: true, approval: false } })
    await run(agent, 'refund 40', { thread })
    expect(await transcript(thread)).toEqual(['user: refund 40', 'result: paid 40', 'assistant: paid 40'])
  })

  test("does not count on a sub-agent's tool", async () => {
    const { agent } = desk({ depth: 1, refund: { background: true } })
    expect((await run(agent, 'refund 40')).status).toBe('paused')
  })

  test('leaves the turn paused on a call beside it that does not have it', async () => {
    const { agent } = desk({ refund: { background: true }, tools: [spyTool('ship', { approval: true })] })
    const { status, pending } = await run(agent, 'refund 40, ship')
    expect(status).toBe('paused')
    expect(Object.fromEntries(pending.map((each) => [each.toolName, !!each.background]))).toEqual({
      refund: true,
      ship: false,
    })
  })

  test('is not made due by the end of a call beside it, while it still waits for a person', async () => {
    const { agent, thread } = desk({ refund: { background: true }, tools: [spyTool('ship', { approval: true })] })
    await run(agent, 'refund 40, ship', { thread })
    await send(thread, cancel())
    const { dueAt, pending } = await readThread(thread)
    expect([dueAt, pending.map(({ toolName }) => toolName)]).toEqual([undefined, ['refund']])
  })

  test('holds back a sequential call of the same step until it has run', async () => {
    const ship = spyTool('ship', { sequential: true })
    const { agent, thread, refund } = desk({ refund: { background: true, sequential: true }, tools: [ship] })
    const [{ id }] = (await run(agent, 'refund 40, ship', { thread })).pending
    expect(ship.execute).not.toHaveBeenCalled()
    await run(agent, approve(id), { thread })
    expect(refund.execute).toHaveBeenCalledBefore(ship.execute)
    expect(ship.execute).toHaveBeenCalledOnce()
  })

  test('takes 100 calls, and cancels any further one with the reason', async () => {
    const { agent } = desk({ refund: { background: true } })
    const { pending, toolResults } = await run(agent, Array.from({ length: 101 }, (_, n) => `refund ${n}`).join(', '))
    expect(pending).toHaveLength(100)
    expect(toolResults.at(-1)).toMatchObject({ code: 'cancelled', error: expect.stringMatching(/100 calls.*limit/) })
  })
})

import {
  approve,
  asTool,
  createAgent,
  DecisionError,
  handoff,
  memoryThread,
  readThread,
  resume,
  run,
  RunnerError,
  send,
  ThreadBusyError,
} from 'pawl'
import { describe, expect, test } from 'vitest'
import { afterCrash, call, codes, never, rejection, say, scripted, spyTool } from '../support.ts'
import { amountsPaid, begin, desk, drain, lines, pass, soon, useFakeClock } from './desk.ts'

useFakeClock()

/** A model that withdraws what the tool's description lists when it reads "never mind", and else makes `first`. */
function withdrawing(first) {
  const runner = async ({ items, tools }) => {
    runner.offered.push(tools.map((tool) => tool.function.name))
    const last = items.at(-1)
    if (last.content === 'refund') return { items: [first] }
    if (last.content !== 'never mind') return { items: [say(last.content ?? last.output ?? last.code)] }
    const [, toolCallId] = /toolCallId "(.*?)"/.exec(tools.at(-1).function.description)
    return { items: [call('withdraw_request', { toolCallId })] }
  }
  runner.offered = []
  return runner
}

describe('with no option at all', () => {
  test('a customer says thanks and sends two messages at once, and is paid once when a manager approves', async () => {
    const { agent, thread, refund } = desk()
    const [{ id }] = (await run(agent, 'refund 40', { thread })).pending
    await run(agent, 'thanks', { thread })
    const both = await soon(Promise.all(['one', 'two'].map((text) => run(agent, text, { thread }))))
    expect(both.map(({ text }) => text)).toEqual(['Re: one', 'Re: two'])
    expect((await run(agent, approve(id), { thread })).text).toBe('paid 40')
    expect(amountsPaid(refund)).toEqual([40])
  })

  test('a customer says never mind, and nothing is paid', async () => {
    const [runner, refund] = [withdrawing(call('refund')), spyTool('refund', { approval: true })]
    const agent = createAgent({ runner, tools: [refund], plugins: [{ name: 'strict', approval: () => true }] })
    const { thread, pending } = await run(agent, 'refund')
    const result = await run(agent, 'never mind', { thread })
    expect(result).toMatchObject({ status: 'done', pending: [] })
    expect(codes(result)).toEqual(['ok', 'cancelled'])
    expect(runner.offered).toEqual([['refund'], ['refund', 'withdraw_request'], ['refund']])
    await rejection(run(agent, approve(pending[0].id), { thread }), DecisionError)
    expect(refund.execute).not.toHaveBeenCalled()
  })

  test.each([
    [undefined, []],
    ['mine', ['mine']],
  ])('a wait ends after five minutes, and only a message with a turnId stays: %s', async (turnId, inbox) => {
    const { agent, thread, hold } = desk()
    hold('first')
    await begin(agent, 'first', { thread })
    const { result } = await begin(agent, 'second', { thread, turnId })
    await pass(299_000)
    expect((await readThread(thread)).inbox).toHaveLength(1)
    await rejection(soon(result, 2000), ThreadBusyError)
    expect((await readThread(thread)).inbox.map((input) => input.turnId)).toEqual(inbox)
  })

  test('a resume() that had to wait does not carry on a turn that was aborted meanwhile', async () => {
    const { agent, thread, hold, requests } = desk()
    const controller = new AbortController()
    hold('first')
    await begin(agent, 'first', { thread, signal: controller.signal })
    const { result } = await begin(agent, resume(), { thread })
    controller.abort()
    await expect(soon(result)).rejects.toMatchObject({ code: 'aborted' })
    await expect(run(agent, resume(), { thread: { ...thread, onlyIfDue: true } })).rejects.toMatchObject({
      code: 'aborted',
    })
    expect(requests).toHaveLength(1)
  })
})

describe('withdraw_request', () => {
  test('says which effects stand', async () => {
    const tools = [spyTool('ship'), spyTool('refund', { approval: true })]
    const child = asTool(createAgent({ name: 'child', runner: scripted(call('ship'), call('refund')), tools }))
    const agent = createAgent({ runner: withdrawing(call('child', { input: 'go' })), tools: [child] })
    const { thread } = await run(agent, 'refund')
    expect((await run(agent, 'never mind', { thread })).toolResults[0].output).toMatch(
      /effects stand: ship \(succeeded\)/,
    )
  })

  test('reaches a call that was made before a handoff', async () => {
    const other = createAgent({ name: 'other', runner: withdrawing(undefined) })
    const runner = scripted([call('refund'), call('other')])
    const agent = createAgent({ name: 'first', runner, tools: [spyTool('refund', { approval: true }), handoff(other)] })
    const { thread } = await run(agent, 'refund')
    expect(await run(agent, 'never mind', { thread })).toMatchObject({ agent: 'other', pending: [] })
  })

  test("is not offered for another caller's call, and does not end it", async () => {
    const { agent, thread } = desk()
    const [{ toolCallId }] = (await run(agent, 'refund 40', { thread, caller: 'a' })).pending
    const thief = createAgent({ runner: scripted(call('withdraw_request', { toolCallId })) })
    expect(codes(await run(thief, 'hello', { thread, caller: 'b' }))).toEqual(['unknown_tool'])
    await run(agent, 'refund 5', { thread, caller: 'b' })
    expect(codes(await run(thief, 'hello', { thread, caller: 'b' }))).toEqual(['invalid_input'])
    expect((await readThread(thread)).pending).toHaveLength(2)
  })

  test.each([
    ['an error', () => Promise.reject(new RunnerError('Overloaded', { retryable: true })), {}],
    ['a deadline', never, { deadline: 1000 }],
    ['a crash', never, {}],
  ])('comes before a call that %s cut short goes on', async (_, cut, { deadline }) => {
    let model = cut
    const refund = spyTool('refund')
    const child = asTool(createAgent({ name: 'child', runner: (request) => model(request), tools: [refund] }))
    const agent = createAgent({ runner: withdrawing(call('child', { input: 'go' })), tools: [child] })
    const first = memoryThread()
    await begin(agent, 'refund', { thread: first, deadline: deadline && Date.now() + deadline })
    await pass(1000)
    model = scripted(call('refund'))

    const [withdrawn, kept] = [await afterCrash(first), await afterCrash(first)]
    await soon(run(agent, 'never mind', { thread: withdrawn }))
    await drain(agent, withdrawn)
    expect(refund.execute).not.toHaveBeenCalled()
    const { items } = await soon(run(agent, 'go on', { thread: kept }))
    expect(lines(items)).toEqual(['assistant: go on', 'result: done', 'assistant: done'])
    expect(refund.execute).toHaveBeenCalledOnce()
  })

  test('does not undo a call that was approved first', async () => {
    const refund = spyTool('refund', { approval: true })
    const runner = scripted(call('refund'))
    const { thread, pending } = await run(createAgent({ runner, tools: [refund] }), 'refund')
    await send(thread, approve(pending[0].id))
    const late = scripted(call('withdraw_request', { toolCallId: 'refund' }))
    await run(createAgent({ runner: late, tools: [refund] }), 'never mind', { thread })
    expect(lines(late.requests[0].items).at(-1)).toBe('result: refund ran')
  })
})

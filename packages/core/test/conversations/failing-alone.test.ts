import {
  answer,
  approve,
  asTool,
  cancel,
  createAgent,
  deny,
  durableTool,
  handoff,
  memoryThread,
  PluginError,
  readThread,
  record,
  regenerate,
  resume,
  rewind,
  run,
  RunnerError,
  send,
  StorageError,
  tool,
  user,
  watch,
  withPlugins,
} from 'pawl'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { threadThrough, wait } from '../faulty-stores.ts'
import { afterCrash, call, codes, collect, never, rejection, say, scripted, spyTool } from '../support.ts'
import {
  amountsPaid,
  backgroundDesk,
  begin,
  desk,
  drain,
  endings,
  pass,
  slowTool,
  soon,
  transcript,
  useFakeClock,
} from './desk.ts'

useFakeClock()

const delivered = async (thread) =>
  (await readThread(thread)).items.find(({ toolCallId }) => toolCallId?.endsWith('_result'))

/** Wakes the thread whenever it is due, until it is not, whatever each run does. */
async function wakeUntilRest(agent, thread, options = () => ({})) {
  for (let runs = 0, dueAt; (dueAt = (await readThread(thread)).dueAt) !== undefined; runs++) {
    expect(runs, 'the thread must not stay due').toBeLessThan(20)
    await pass(Math.max(0, dueAt - Date.now()))
    await soon(Promise.allSettled([run(agent, resume(), { thread, ...options() })]))
  }
}

describe('a background call fails alone', () => {
  const withHangingChild = () =>
    desk({ tools: [asTool(createAgent({ name: 'child', runner: never }), { parameters: v.looseObject({}) })] })

  test('if it never fits the deadline', async () => {
    const { agent, thread } = withHangingChild()
    const briefly = (text) => soon(run(agent, text, { thread, deadline: Date.now() + 1000 }))
    expect((await briefly('child')).reason).toBe('deadline')
    for (const text of ['a', 'b', 'c', 'd']) expect((await briefly(text)).status).toBe('done')
    expect(await delivered(thread)).toMatchObject({ code: 'failed', error: expect.stringContaining('deadline') })
    expect((await readThread(thread)).dueAt).toBeUndefined()
  })

  test('if several never fit the deadline, and could each hold up the same message', async () => {
    const child = createAgent({ name: 'child', runner: never })
    const tools = [asTool(child, { parameters: v.looseObject({}), approval: true, background: true })]
    const { agent, thread } = desk({ tools })
    for (const amount of [1, 2, 3, 4, 5]) await run(agent, `child ${amount}`, { thread })
    const briefly = (input, turnId) => soon(run(agent, input, { thread, turnId, deadline: Date.now() + 1000 }))
    await briefly((await readThread(thread)).pending.map(({ id }) => approve(id)))
    expect((await briefly('hello', 'hello')).reason).toBe('deadline')
    expect(await briefly('hello', 'hello')).toMatchObject({ status: 'done', text: 'Re: hello' })
    await wakeUntilRest(agent, thread, () => ({ deadline: Date.now() + 1000 }))
    expect((await transcript(thread)).filter((line) => line === 'result: failed')).toHaveLength(5)
  })

  test('if its provider asks to be left alone for ever', async () => {
    const runner = () => Promise.reject(new RunnerError('Busy', { retryable: true, retryAfterMs: Infinity }))
    const child = asTool(createAgent({ name: 'child', runner }), { parameters: v.looseObject({}), background: true })
    const { agent, thread } = desk({ tools: [child] })
    await run(agent, 'child', { thread })
    await wakeUntilRest(agent, thread)
    expect(await delivered(thread)).toMatchObject({ code: 'failed' })
  })

  test('if it always kills its process', async () => {
    let { agent, thread } = withHangingChild()
    async function untilKilled(input, turnId) {
      await begin(agent, input, { thread, turnId })
      await pass(10)
      thread = await afterCrash(thread)
    }
    await untilKilled('child')
    await untilKilled('hello', 'hello')
    expect(await soon(run(agent, 'hello', { thread, turnId: 'hello' }))).toMatchObject({
      status: 'done',
      text: 'Re: hello',
    })
    for (let wakes = 0; wakes < 4; wakes++) await untilKilled(resume())
    expect(await delivered(thread)).toMatchObject({ code: 'failed', error: expect.stringContaining('process died') })
    expect((await readThread(thread)).dueAt).toBeUndefined()
  })

  test('if it kills its process after an answer, whose turn is done though another follows', async () => {
    let { agent, thread } = withHangingChild()
    for (const text of ['child', 'hello']) {
      await begin(agent, text, { thread, turnId: text })
      await pass(10)
      thread = await afterCrash(thread)
    }
    await begin(agent, 'again', { thread })
    expect(await run(agent, 'hello', { thread, turnId: 'hello' })).toMatchObject({ status: 'done', text: 'Re: hello' })
  })

  test.each([
    [approve, 'failed'],
    [deny, 'denied'],
  ])('if a hook of its agent throws: %o', async (decide, code) => {
    let isBroken = false
    const crm = { name: 'crm', extendTools: () => (isBroken ? Promise.reject(new Error('Disconnected')) : []) }
    const tools = [spyTool('refund', { approval: true, background: true }), handoff(() => triage, { name: 'triage' })]
    const billing = createAgent({
      name: 'billing',
      runner: scripted(call('billing'), call('refund'), call('triage')),
      tools,
      plugins: [crm],
    })
    const triage = createAgent({
      name: 'triage',
      runner: async ({ items }) => ({ items: [items[1] ? say('ok') : call('billing')] }),
      tools: [handoff(billing)],
    })
    const { thread, pending } = await run(triage, 'go')
    isBroken = true
    await send(thread, decide(pending[0].id))
    const result = await run(triage, 'hello', { thread })
    expect(result.status).toBe('done')
    expect(result.warnings.map((warning) => warning.code)).toEqual(code === 'failed' ? ['background_failed'] : [])
    await wakeUntilRest(triage, thread)
    expect(await delivered(thread)).toMatchObject({ code })
  })

  test('if its agent has been renamed', async () => {
    const { thread, id, refund } = await backgroundDesk({ name: 'support' })
    await send(thread, approve(id))
    await drain(desk({ name: 'helpdesk' }).agent, thread)
    expect(await delivered(thread)).toMatchObject({ code: 'unknown_tool' })
    expect(refund.execute).not.toHaveBeenCalled()
  })

  test('if its agent has been renamed while a later turn was interrupted', async () => {
    const { agent, thread, id, hold } = await backgroundDesk({ name: 'support' })
    hold('hello')
    await begin(agent, 'hello', { thread })
    const reopened = await afterCrash(thread)
    await send(reopened, approve(id))
    await drain(desk({ name: 'helpdesk' }).agent, reopened)
    expect(await delivered(reopened)).toMatchObject({ code: 'unknown_tool' })
  })
})

describe('a background call that is running', () => {
  async function shipping({ thread = memoryThread(), ...options } = {}) {
    const ship = slowTool('ship', { approval: true, background: true })
    const { agent } = desk({ tools: [ship.tool] })
    const [{ id }] = (await run(agent, 'ship', { thread })).pending
    await send(thread, approve(id))
    const { result } = await begin(agent, 'news?', { thread, turnId: 'news', ...options })
    return { agent, thread, ship, result }
  }

  test('outlives an abort, which settles the run all the same', async () => {
    const controller = new AbortController()
    const { agent, thread, ship, result } = await shipping({ signal: controller.signal })
    controller.abort()
    await expect(soon(result, 2000)).rejects.toMatchObject({ code: 'aborted' })
    await pass(60_000)
    expect(ship.tool.execute.mock.calls[0][1].signal.aborted).toBe(false)
    ship.finish()
    await pass(10)
    await drain(agent, thread)
    expect(await delivered(thread)).toMatchObject({ output: 'ship done' })
  })

  test('outlives an abort and then an outage of the store', async () => {
    let isDown = false
    const flaky = threadThrough(async (operation) => (isDown ? Promise.reject(new Error('ECONNREFUSED')) : operation()))
    const controller = new AbortController()
    const { agent, thread, ship } = await shipping({ thread: flaky, signal: controller.signal })
    controller.abort()
    isDown = true
    await pass(5000)
    ship.finish()
    await pass(1000)
    isDown = false
    await pass(1000)
    await drain(agent, thread)
    expect(await delivered(thread)).toMatchObject({ output: 'ship done' })
  })

  test('outlives a listener that throws', async () => {
    const { agent, thread, ship, result } = await shipping({
      onEvent: () => wait(10).then(() => Promise.reject('Gone')),
    })
    await pass(100)
    ship.finish()
    await rejection(soon(result), PluginError)
    await drain(agent, thread)
    expect(await delivered(thread)).toMatchObject({ output: 'ship done' })
  })

  test('does not keep the thread for ever after an abort if it hangs', async () => {
    const controller = new AbortController()
    const { agent, thread } = await shipping({ signal: controller.signal })
    controller.abort()
    await pass(301_000)
    await drain(agent, thread)
    expect(await delivered(thread)).toMatchObject({ code: 'outcome_unknown' })
  })

  test("does not delay the stopped run's turn.end, though the run settles only once the call has", async () => {
    const events = []
    const { agent, thread, ship, result } = await shipping({ onEvent: (event) => events.push(event) })
    const onSettled = vi.fn()
    void result.finally(onSettled)
    await send(thread, cancel())
    await pass()
    expect(events.at(-1)).toMatchObject({ type: 'turn.end', result: { reason: 'cancelled' } })
    await pass(60_000)
    expect([onSettled.mock.calls, ship.tool.execute.mock.calls[0][1].signal.aborted]).toEqual([[], false])
    ship.finish()
    expect([(await soon(result, 10)).reason, events.at(-1).type]).toEqual(['cancelled', 'turn.end'])
    await drain(agent, thread)
    expect(await delivered(thread)).toMatchObject({ output: 'ship done' })
  })

  test('does not delay the ending of a cancelled turn', async () => {
    const { agent, thread, ship, result } = await shipping()
    expect(await soon(run(agent, cancel(), { thread, turnId: 'news' }))).toMatchObject({ reason: 'cancelled' })
    ship.finish()
    await soon(result)
    await drain(agent, thread)
    expect(await delivered(thread)).toMatchObject({ output: 'ship done' })
  })
})

describe('an agent that was handed the conversation, once its background call has moved', () => {
  async function afterRefund(tools) {
    const billing = desk({ name: 'billing', refund: { background: true }, tools })
    const triage = createAgent({ name: 'triage', runner: scripted(call('billing')), tools: [handoff(billing.agent)] })
    const { thread } = await run(triage, 'go')
    const [{ id }] = (await run(triage, 'refund 40', { thread })).pending
    await send(thread, approve(id))
    return { ...billing, agent: triage, thread }
  }

  /** Has the agent call `name` when it is told of the refund. */
  const calling = (agent, name) =>
    withPlugins(agent, [
      {
        name: 'script',
        wrapRunner: (request, next) => (request.items.at(-1).output === 'paid 40' ? { items: [call(name)] } : next()),
      },
    ])

  test('is still reached by a Stop', async () => {
    const ship = slowTool()
    const { agent, thread } = await afterRefund([ship.tool])
    const { result } = await begin(calling(agent, 'ship'), resume(), { thread })
    await send(thread, cancel())
    expect(await soon(result)).toMatchObject({ reason: 'cancelled' })
    expect(ship.tool.execute.mock.calls[0][1].signal.aborted).toBe(true)
  })

  test('still pauses for a call that does not fit the deadline', async () => {
    const { agent, thread } = await afterRefund([spyTool('ship', { timeoutMs: 60_000 })])
    const result = await run(calling(agent, 'ship'), resume(), { thread, deadline: Date.now() + 10_000 })
    expect(result.reason).toBe('deadline')
    expect((await readThread(thread)).dueAt).toBeDefined()
  })
})

describe('a sent message fails alone', () => {
  async function behindPoison(onPoison, thread = memoryThread()) {
    const transformInput = (items) => (items[0].content === 'poison' ? onPoison() : items)
    const { agent, refund } = desk({ refund: { background: true }, plugins: [{ name: 'guard', transformInput }] })
    const [{ id }] = (await run(agent, 'refund 40', { thread })).pending
    await send(thread, 'poison', { turnId: 'poison' })
    await send(thread, 'hello')
    await send(thread, approve(id))
    return { agent, thread, refund }
  }

  async function expectTheRestRan({ thread, refund }, reason) {
    const { inbox, turns } = await readThread(thread)
    expect([inbox, amountsPaid(refund)]).toEqual([[], [40]])
    expect(await transcript(thread)).toEqual(
      expect.arrayContaining(['user: hello', expect.stringMatching(/^system: .*could not be read/)]),
    )
    expect(turns.find(({ turnId }) => turnId === 'poison')).toMatchObject({
      reason,
      warnings: [{ code: 'message_dropped' }],
    })
  }

  test('if a guard makes it too large to store', async () => {
    const built = await behindPoison(() => [user('x'.repeat(10_000))], { ...memoryThread(), maxEntryBytes: 10_000 })
    await drain(built.agent, built.thread)
    await expectTheRestRan(built, 'storage')
  })

  test('if a guard always throws on it', async () => {
    const built = await behindPoison(() => Promise.reject(new Error('No')))
    await rejection(run(built.agent, resume(), { thread: built.thread }), PluginError)
    await run(built.agent, resume(), { thread: built.thread })
    expect(await transcript(built.thread)).toContain('user: hello')
    await wakeUntilRest(built.agent, built.thread)
    await expectTheRestRan(built, 'plugin')
  })

  test('if a guard always kills its process', async () => {
    const built = await behindPoison(never)
    for (let wakes = 0; wakes < 7; wakes++) {
      await begin(built.agent, resume(), { thread: built.thread })
      await pass(60_000)
    }
    await expectTheRestRan(built, 'no_progress')
  })

  test('but not because many workers try it at once', async () => {
    const { agent, thread } = await behindPoison(() => wait(1000).then(() => [user('slow')]))
    await soon(Promise.all(Array.from({ length: 8 }, () => run(agent, resume(), { thread }))), 20_000)
    expect((await transcript(thread)).filter((line) => line.startsWith('user'))).toEqual([
      'user: refund 40',
      'user: slow',
      'user: hello',
    ])
  })

  test("if whilePaused: 'refuse' keeps it out", async () => {
    const { agent, thread, refund } = desk({
      refund: { background: true },
      tools: [tool({ name: 'form', parameters: v.looseObject({}) })],
    })
    const [{ id }] = (await run(agent, 'refund 40', { thread })).pending
    await run(agent, 'form', { thread })
    await send(thread, 'hello')
    await send(thread, approve(id))
    await run(agent, resume(), { thread, whilePaused: 'refuse' })
    expect(amountsPaid(refund)).toEqual([40])
  })

  test.each([
    ['was begun under another name', 'renamed', 1],
    ['keeps failing', 'support', 5],
  ])('and passes a turn that %s', async (_, name, failures) => {
    const thread = memoryThread()
    const overloaded = () => Promise.reject(new RunnerError('Overloaded', { retryable: true }))
    for (let tries = 0; tries < failures; tries++) {
      await rejection(run(createAgent({ name: 'support', runner: overloaded }), 'hi', { thread, turnId: 'hi' }))
    }
    await send(thread, 'hello')
    expect((await run(desk({ name }).agent, resume(), { thread })).text).toBe('Re: hello')
  })
})

describe('waiting', () => {
  test('a message whose waiter has died passes a turn that was begun under another name', async () => {
    const { agent, thread: first, hold } = desk({ name: 'support' })
    hold('first')
    await begin(agent, 'first', { thread: first })
    await begin(agent, 'hello', { thread: first })
    const thread = await afterCrash(first)
    await pass(10_000)
    expect((await run(desk({ name: 'helpdesk' }).agent, resume(), { thread })).text).toBe('Re: hello')
  })

  test('for a slow store, a durable tool whose sleep ends meanwhile sets no timer after timer', async () => {
    const isResult = ({ type }) => type === 'result'
    const thread = threadThrough(async (operation, _kind, entries) => {
      if (entries?.some(isResult)) await wait(1000)
      return operation()
    })
    const execute = (_input, ctx) => Promise.all([ctx.step('look', () => 1), ctx.sleep('nap', 100)])
    const { agent } = desk({ tools: [durableTool({ name: 'flow', parameters: v.object({}), execute })] })
    const timers = vi.spyOn(globalThis, 'setTimeout')
    await soon(run(agent, 'flow', { thread }), 9000)
    expect(timers.mock.calls.length).toBeLessThan(100)
    timers.mockRestore()
  })

  test('with a deadline of Infinity leaves the thread readable', async () => {
    const { agent, thread, hold } = desk()
    const gate = hold('first')
    await begin(agent, 'first', { thread })
    const { result } = await begin(agent, 'second', { thread, deadline: Infinity })
    gate.open()
    await soon(result)
    expect(await endings(thread)).toEqual(['done', 'done'])
  })

  test.each(['new', record([user('new')])])(
    'behind five waiters that have died costs one lease in all: %j',
    async (input) => {
      const { agent, thread: first, hold } = desk()
      hold('first')
      await begin(agent, 'first', { thread: first })
      for (const text of 'abcde') await begin(agent, text, { thread: first })
      const thread = await afterCrash(first)
      await soon(run(agent, input, { thread }), 10_500)
      await soon(run(agent, 'newer', { thread }), 1)
      await drain(agent, thread)
      expect((await readThread(thread)).inbox).toEqual([])
    },
  )

  test.each(['read', 'append'])(
    'sits out an outage of each %s once it has lost a race for the thread',
    async (failing) => {
      const inner = memoryThread()
      let downUntil = 0
      const thread = threadThrough(async (operation, kind, entries) => {
        if (entries?.[0].type === 'lease' && downUntil === 0) {
          await run(agent, 'rival', { thread: inner, whileBusy: 'refuse' })
          downUntil = Date.now() + 5000
          return operation()
        }
        if (kind === failing && Date.now() < downUntil && (kind === 'append' || reads++ > 0))
          throw new Error('ECONNREFUSED')
        return operation()
      }, inner)
      let reads = 0
      const { agent, hold } = desk()
      const gate = hold('one')
      await begin(agent, 'one', { thread: inner })
      const { result } = await begin(agent, 'two', { thread })
      gate.open()
      expect((await soon(result, 9000)).text).toBe('Re: two')
    },
  )

  test('for a turn whose runs keep dying is told that, and not an older error', async () => {
    let thread = memoryThread()
    const overloaded = () => Promise.reject(new RunnerError('Overloaded', { retryable: true }))
    await rejection(run(createAgent({ runner: overloaded }), 'hi', { thread }))
    const agent = createAgent({ runner: never })
    for (let deaths = 0; deaths < 5; deaths++) {
      await begin(agent, resume(), { thread })
      thread = await afterCrash(thread)
    }
    expect((await rejection(run(agent, resume(), { thread: { ...thread, onlyIfDue: true } }))).code).toBe('no_progress')
  })

  test('sits out an outage that outlasts the lease, as the holder and a watch do', async () => {
    let isDown = false
    const thread = threadThrough((operation) => (isDown ? Promise.reject(new Error('ECONNREFUSED')) : operation()))
    const { agent, hold } = desk()
    const gate = hold('one')
    const [holder, waiter] = [await begin(agent, 'one', { thread }), await begin(agent, 'two', { thread })]
    const watching = collect(watch(thread))
    await pass(100)
    isDown = true
    gate.open()
    await pass(25_000)
    isDown = false
    const [, two] = await soon(Promise.all([holder.result.catch((error) => error), waiter.result, watching]))
    expect(two.text).toBe('Re: two')
    expect((await holder.result).text).toBe('Re: one')
  })

  test.each(['wait', 'steer'])("across a handoff, a message meets each agent's guard once: %s", async (whileBusy) => {
    const marking = (mark) => ({ name: mark, transformInput: ([item]) => [user(`${item.content} ${mark}`)] })
    const billing = desk({ name: 'billing', plugins: [marking('B')] }).agent
    const runner = () => wait(100).then(() => ({ items: [call('billing')] }))
    const [agent, thread] = [
      createAgent({ name: 'triage', runner, tools: [handoff(billing)], plugins: [marking('T')] }),
      memoryThread(),
    ]
    await begin(agent, 'hi', { thread })
    expect((await soon(run(agent, 'card', { thread, whileBusy }))).text).toBe('Re: card T B')
  })
})

describe('nothing is lost', () => {
  test('when a later message is edited after a background durable tool has set state', async () => {
    const pay = durableTool({
      name: 'pay',
      parameters: v.looseObject({}),
      approval: true,
      background: true,
      async execute(_input, ctx) {
        await ctx.step('pay', (step) => step.setState({ paid: true }))
        await ctx.ask('receipt', 'Where to?')
      },
    })
    const { agent, thread } = desk({ tools: [pay] })
    const [{ id }] = (await run(agent, 'pay', { thread })).pending
    await run(agent, 'Thansk', { thread, turnId: 'typo' })
    await soon(run(agent, approve(id), { thread }))
    await soon(run(agent, [rewind('typo'), user('Thanks')], { thread }))
    expect((await readThread(thread)).state).toEqual({ paid: true })
  })

  test('when a handoff is approved after the customer has written again', async () => {
    const billing = desk({ name: 'billing' }).agent
    const { agent, thread } = desk({
      name: 'triage',
      tools: [{ ...handoff(billing), name: 'billing', approval: true }],
    })
    const [{ id }] = (await run(agent, 'billing', { thread })).pending
    await run(agent, 'thanks', { thread })
    expect((await run(agent, approve(id), { thread })).agent).toBe('billing')
    expect((await run(agent, 'hello', { thread })).agent).toBe('billing')
  })

  test('when regenerate() fails', async () => {
    const { agent, thread } = desk()
    await run(agent, 'one', { thread })
    await rejection(run(createAgent({ runner: () => Promise.reject(new Error('No')) }), regenerate(), { thread }))
    expect(await transcript(thread)).toEqual(['user: one', 'assistant: Re: one'])
    await run(agent, 'two', { thread })
    expect(await transcript(thread)).toEqual(['user: one', 'assistant: Re: one', 'user: two', 'assistant: Re: two'])
  })

  test('when an amendment only just fits the store', async () => {
    const thread = { ...memoryThread(), maxEntryBytes: 10_000 }
    const { agent } = desk({ refund: { timeoutMs: 60_000 } })
    const [{ id }] = (await run(agent, 'refund 40', { thread })).pending
    await run(agent, approve(id, { input: { s: 'x'.repeat(9790) } }), { thread, deadline: Date.now() + 5000 })
    expect((await run(agent, 'never mind', { thread, whilePaused: 'cancel' })).status).toBe('done')
  })

  test('when a deadline cuts the check of an unfit answer short', async () => {
    const output = v.pipeAsync(
      v.number(),
      v.checkAsync((n) => wait(1500).then(() => n > 0)),
    )
    const agent = createAgent({ runner: scripted(call('form')), tools: [tool({ name: 'form', output })] })
    const { thread, pending } = await run(agent, 'go')
    await soon(run(agent, answer(pending[0].id, -1), { thread, deadline: Date.now() + 1000 }))
    expect((await soon(run(agent, resume(), { thread }))).pending).toEqual(pending)
  })

  test.each([
    [1500, 'ok'],
    [2500, 'outcome_unknown'],
  ])('when an effect that has started ends within two seconds of a cancel: %i ms', async (ms, code) => {
    const execute = (_input, { signal }) =>
      new Promise((resolve) => signal.addEventListener('abort', () => wait(ms).then(resolve)))
    const plugins = [{ name: 'around', wrapTool: (_call, next) => next() }]
    const { agent, thread } = desk({ tools: [spyTool('ship', {}, execute)], plugins })
    const { result } = await begin(agent, 'ship', { thread })
    await send(thread, cancel())
    expect(codes(await soon(result, 6000))).toEqual([code])
    expect(await endings(thread)).toEqual(['cancelled'])
  })

  test('and no further try starts once a cancel is stored', async () => {
    const thread = memoryThread()
    const ship = spyTool('ship', { retries: 3 }, () =>
      send(thread, cancel()).then(() => Promise.reject(new Error('503'))),
    )
    await soon(run(desk({ tools: [ship] }).agent, 'ship', { thread }))
    expect(ship.execute).toHaveBeenCalledOnce()
  })
})

describe('a run whose thread is deleted', () => {
  /** A thread that checks `after`, as a store should. */
  function deletable() {
    let inner = memoryThread()
    return {
      id: 'reused',
      delete: () => void (inner = memoryThread()),
      read: (from) => inner.read(from),
      append: async (at, entries) =>
        (await inner.read())[at - 1]?.writer === entries[0].after && inner.append(at, entries),
    }
  }

  test.each([false, true])('starts no effect and writes nothing, though the id is used again: %s', async (isReused) => {
    const thread = deletable()
    const { agent, refund, hold } = desk({ refund: { approval: false } })
    const [old, fresh] = [hold('refund 40'), hold('hello')]
    const { result } = await begin(agent, 'refund 40', { thread })
    thread.delete()
    if (isReused) await begin(agent, 'hello', { thread })
    old.open()
    await rejection(soon(result), StorageError)
    fresh.open()
    await pass(10)
    expect(refund.execute).not.toHaveBeenCalled()
    expect(await transcript(thread)).toEqual(isReused ? ['user: hello', 'assistant: Re: hello'] : [])
  })

  test('stops a watch before it shows the next conversation', async () => {
    const thread = deletable()
    const { agent } = desk()
    await run(agent, 'one', { thread })
    const watching = collect(watch(thread, { follow: true }))
    await pass(10)
    thread.delete()
    for (const text of ['two', 'three']) await run(agent, text, { thread })
    await rejection(soon(watching), StorageError)
  })
})

test('a background call that is held by a sequential call of the turn runs once that has ended', async () => {
  const inner = memoryThread()
  let hasApproved = false
  // The approval comes just as the held call leaves its step.
  const thread = threadThrough(async (operation, _kind, entries) => {
    if (!hasApproved && entries?.some(({ type }) => type === 'background')) {
      hasApproved = true
      await send(inner, approve((await readThread(inner)).pending[0].id))
    }
    return operation()
  }, inner)
  const ship = spyTool('ship', { sequential: true, background: true })
  const flow = durableTool({ name: 'flow', parameters: v.object({}), execute: (_input, ctx) => ctx.ask('why', {}) })
  const { agent } = desk({ refund: { sequential: true }, tools: [ship, flow] })
  await soon(run(agent, 'refund 40, ship, flow', { thread }))
  await soon(drain(agent, thread))
  expect(ship.execute).toHaveBeenCalledOnce()
})

import fc from 'fast-check'
import { approve, cancel, deny, durableTool, record, regenerate, resume, rewind, run, RunnerError, send } from 'pawl'
import * as v from 'valibot'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { agui, ui } from './bodies.ts'
import { followAt } from './follower.ts'
import { createServer } from './server.ts'
import { shop, showAll, slowTool } from './shop.ts'

const saying = (content: string) => ({ items: [{ type: 'message', role: 'assistant', content }] })

/** Lets a follower hear of all that has happened. */
const settle = () => vi.advanceTimersByTimeAsync(4000)

/** Runs work that may wait on timers. */
async function finish<Value>(work: Promise<Value>) {
  let isOver = false
  const outcome = Promise.allSettled([work]).finally(() => (isOver = true))
  while (!isOver) await vi.advanceTimersByTimeAsync(10)
  return (await outcome)[0]
}

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

describe.each([agui, ui])('following $name', ({ create }) => {
  const historyOf = async ({ get }: ReturnType<typeof createServer>) => JSON.parse((await get()).text)

  test("a page hears of a manager's approval, and is sent only what has changed", async () => {
    const server = createServer(create)
    const { agent, model, stored } = server
    model.enqueueToolCall('refund', { dollars: 40 }).enqueueResponse({ content: 'Paid.' })
    const { pending } = await run(agent, 'Refund me', { thread: stored(), turnId: 'u' })
    const { frames, messages } = await followAt(server.handler)
    await settle()
    expect(frames).toEqual([{ ...(await historyOf(server)), reset: true }])

    await send(stored(), approve(pending[0]!.id))
    await settle()
    expect(frames.at(-1).isDue).toBe(true)
    await finish(run(agent, resume(), { thread: stored() }))
    await settle()
    expect([frames.at(-1).status, messages()]).toEqual(['done', (await historyOf(server)).messages])
    expect(JSON.stringify(frames.slice(1))).toContain('Paid.')
    expect(JSON.stringify(frames.slice(1))).not.toContain('Refund me')
  })

  test('the steps of a running turn come as they are stored, above a message that waits', async () => {
    const { slow, release } = slowTool()
    const server = createServer(create, {}, shop([slow]))
    const { agent, model, stored } = server
    const { frames, messages } = await followAt(server.handler)
    model.enqueueToolCall('look_up').enqueueToolCall('slow').enqueueResponse({ content: 'Done.' })
    const turn = run(agent, 'Go', { thread: stored() })
    await settle()
    await finish(send(stored(), 'Next', { turnId: 'next' }))
    await settle()
    expect(frames.at(-1)).toMatchObject({ status: 'running', queued: ['next'] })
    expect(JSON.stringify(messages())).toMatch(/shipped.*slow.*Next/)
    release()
    await finish(turn)
    await settle()
    expect(messages()).toEqual((await historyOf(server)).messages)
  })

  test('a message stays up to date after the thread has outgrown its page', async () => {
    const server = createServer(create, { historyTurns: 1 })
    const { agent, model, stored } = server
    model.enqueueToolCall('refund', { dollars: 40 })
    for (const content of ['One.', 'Two.', 'Paid.']) model.enqueueResponse({ content })
    const { pending } = await run(agent, 'Refund me', { thread: stored() })
    const { messages } = await followAt(server.handler)
    for (const input of ['a', 'b', approve(pending[0]!.id)]) {
      await finish(run(agent, input, { thread: stored() }))
      await settle()
    }
    expect(messages()).toEqual((await historyOf(createServer(create, {}, server))).messages)
  })

  test('a page is told when a sleep has ended', async () => {
    const execute = (_input: unknown, ctx: any) => ctx.sleep('rest', 60_000)
    const server = createServer(
      create,
      {},
      shop([durableTool({ name: 'nap', description: 'Sleeps.', parameters: v.object({}), execute })]),
    )
    server.model.enqueueToolCall('nap')
    await finish(run(server.agent, 'Go', { thread: server.stored() }))
    const { frames } = await followAt(server.handler)
    await vi.advanceTimersByTimeAsync(61_000)
    expect(frames.map(({ isDue }) => isDue)).toEqual([undefined, true])
  })

  test.each([
    ['its client leaves', {}, 0],
    ['timeLimitMs is up', { timeLimitMs: 10_000 }, 11_000],
    ['five minutes have passed', {}, 301_000],
  ])('nothing is left running once %s', async (_name, options, ms) => {
    const server = createServer(create, options)
    const { ended, close } = await followAt(server.handler)
    await (ms ? vi.advanceTimersByTimeAsync(ms) : close())
    await ended
    await vi.advanceTimersByTimeAsync(0)
    expect([vi.getTimerCount(), server.onError.mock.calls]).toEqual([0, []])
  })

  test("for any thread, a follower's merged messages equal the history", async () => {
    const words = ['plain', 'look_up', 'refund', 'billing', 'broken', 'locate', 'fail']
    const kinds = ['say', 'say', 'say', 'queue', 'approve', 'deny', 'resume', 'regenerate', 'edit', 'stop', 'record']
    const step = fc.record({
      kind: fc.constantFrom(...kinds),
      word: fc.constantFrom(...words),
      pick: fc.nat(),
      waitMs: fc.constantFrom(0, 30, 600, 3000),
    })

    async function check(steps: any[], joinAt: number, isExposed: boolean) {
      let count = 0
      async function runner({ items, emit }: any) {
        emit({ type: 'text.delta', delta: 'Answer' })
        await new Promise((done) => setTimeout(done, 300))
        const word = items.at(-1).content
        if (word === 'fail' && ++count % 2) throw new RunnerError('Down.', { kind: 'server', retryable: true })
        if (!words.slice(1, -1).includes(word)) return saying(`Answer ${++count}.`)
        const input = { billing: { input: 'Go' }, refund: { dollars: 1 } }[word as string] ?? {}
        return { items: [{ type: 'tool_call', id: `c${++count}`, name: word, arguments: JSON.stringify(input) }] }
      }
      const server = createServer(create, { canDecide: () => true, ...(isExposed && showAll) }, shop([], { runner }))
      const { agent, billingModel, view } = server
      const thread = server.stored()
      for (const _ of steps)
        billingModel.enqueueToolCall('refund', { dollars: 2 }).enqueueResponse({ content: 'Billed.' })
      const runs: Promise<unknown>[] = []
      let follower: Awaited<ReturnType<typeof followAt>> | undefined
      for (const [index, { kind, word, pick, waitMs }] of steps.entries()) {
        if (index === joinAt % steps.length) follower = await followAt(server.handler)
        const { pending, turns } = await view()
        const id = pending[pick % pending.length]?.id ?? 'none'
        const turnId = turns[pick % turns.length]?.turnId ?? 'none'
        const inputs: any = {
          approve: approve(id),
          deny: deny(id),
          resume: resume(),
          regenerate: regenerate(),
          edit: [rewind(turnId), word],
          stop: cancel(),
          record: record([{ role: 'assistant', content: word }]),
        }
        const input = inputs[kind] ?? word
        // Many of these are refused, as they would be in a real chat.
        runs.push(Promise.allSettled([kind === 'queue' ? send(thread, input) : run(agent, input, { thread })]))
        await vi.advanceTimersByTimeAsync(waitMs)
      }
      await finish(Promise.all(runs))
      await settle()
      const { messages, ...overview } = await historyOf(server)
      const { messages: _, removed, reset, ...last } = follower!.frames.at(-1)
      expect([follower!.messages(), last]).toEqual([messages, overview])
      await follower!.close()
    }

    const property = fc.asyncProperty(fc.array(step, { minLength: 3, maxLength: 10 }), fc.nat(), fc.boolean(), check)
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.RUNS ?? 40) })
  })
})

import { asTool, createAgent, memoryThread, readThread, resume, run } from 'pawl'
import { afterEach, beforeEach, expect, vi } from 'vitest'
import { within } from '../faulty-stores.ts'
import { call, deferred, expectWellFormed, say, spyTool } from '../support.ts'

/** How many sub-agents stand between the root agent and its tools. */
export const depths = [0, 2]

export const keep = { whilePaused: 'keep' }

/**
 * A support agent whose model goes by the history alone, so that it works in any process. A message such as
 * "refund 40" or "ship 1, refund 2" calls those tools, results are reported, and all else is echoed.
 * `hold(text)` keeps the model from answering that message until the gate that it gives is opened.
 */
export function desk({ depth = 0, refund: refundOptions = {}, tools = [], delegate = {}, ...options } = {}) {
  const refund = spyTool('refund', { approval: true, ...refundOptions }, ({ amount }) => `paid ${amount}`)
  const names = [refund, ...tools].map(({ name }) => name)
  const gates = new Map()
  const requests = []

  function runnerAt(level) {
    return async (request) => {
      expectWellFormed(request.items)
      if (level === 0) requests.push(request)
      const last = request.items.at(-1)
      const gate = gates.get(last.content)
      if (gate) {
        request.emit({ type: 'text.delta', delta: 'One mom' })
        await gate.promise
        if (gate.error) throw gate.error
      }
      const items = respond(request.items, level < depth)
      return { items, model: level === 0 ? 'large' : 'small', usage: { inputTokens: 10, outputTokens: 1 } }
    }
  }

  function respond(items, delegates) {
    const last = items.at(-1)
    if (last.type === 'tool_result') return [say(last.ok ? String(last.output) : last.code)]
    const orders = last.content.split(', ').map((order) => order.split(' '))
    if (!names.includes(orders[0][0])) return [say(`Re: ${last.content}`)]
    if (delegates) return [call('delegate', { input: last.content })]
    return orders.map(([name, amount]) => call(name, { amount: Number(amount ?? 0) }))
  }

  function agentAt(level) {
    const own =
      level === depth
        ? [refund, ...tools]
        : [asTool(agentAt(level + 1), { name: 'delegate', ...(level === 0 && delegate) })]
    return createAgent({ runner: runnerAt(level), tools: own, ...(level === 0 && options) })
  }

  function hold(text) {
    const gate = deferred()
    gates.set(text, gate)
    return {
      open: () => (gates.delete(text), gate.resolve()),
      fail: (error) => (gates.delete(text), (gate.error = error), gate.resolve()),
    }
  }

  return { agent: agentAt(0), thread: memoryThread(), refund, requests, hold }
}

/** A desk whose turn "ask" is paused on the request `id`, for a refund of 40. */
export async function pausedDesk(options) {
  const built = desk(options)
  const { pending } = await run(built.agent, 'refund 40', { thread: built.thread, turnId: 'ask' })
  return { ...built, id: pending[0].id }
}

/** The same, once the turn "thanks" has sent that refund to the background. */
export async function backgroundDesk(options) {
  const built = await pausedDesk(options)
  await run(built.agent, 'thanks', { thread: built.thread, turnId: 'thanks', ...keep })
  return built
}

/** The same thread as another process has it, whose appends this one does not hear of. */
export const elsewhere = (thread) => ({ ...thread, id: crypto.randomUUID() })

/** A tool that runs until `finish` is called. */
export function slowTool(name = 'ship', options = {}) {
  const gate = deferred()
  return { tool: spyTool(name, options, () => gate.promise), finish: () => gate.resolve(`${name} done`) }
}

/** Puts each test of the file on a fake clock. */
export function useFakeClock() {
  beforeEach(() => void vi.useFakeTimers())
  afterEach(() => void vi.useRealTimers())
}

/** Lets `ms` pass, once whatever code is loaded on demand has been loaded. */
export async function pass(ms = 0) {
  await vi.advanceTimersByTimeAsync(0)
  await vi.dynamicImportSettled()
  await vi.advanceTimersByTimeAsync(ms)
}

/** Gives the promise, which must settle within `ms`. */
export async function soon(promise, ms = 5000) {
  promise.catch(() => {})
  await pass()
  return within(ms, promise)
}

/** Starts a run, and lets it get as far as it can without time passing. */
export async function begin(agent, input, options) {
  const result = run(agent, input, options)
  result.catch(() => {})
  await pass()
  return { result }
}

/** Resumes a thread for as long as it is due, as `wake` would. */
export async function drain(agent, thread, options) {
  for (let runs = 0; (await readThread(thread)).dueAt <= Date.now(); runs++) {
    expect(runs, 'the thread must not stay due').toBeLessThan(10)
    await run(agent, resume(), { thread, ...options })
  }
}

/** Items as short lines: who said what, and how each call ended. */
export const lines = (items) =>
  items.flatMap((item) => {
    if (item.type === 'message') return `${item.role}: ${item.content}`
    return item.type === 'tool_result' ? `result: ${item.ok ? item.output : item.code}` : []
  })

export const transcript = async (thread) => lines((await readThread(thread)).items)

/** How each turn stands: its reason, or else its status. */
export const endings = async (thread) => (await readThread(thread)).turns.map(({ status, reason }) => reason ?? status)

export const amountsPaid = (refund) => refund.execute.mock.calls.map(([{ amount }]) => amount)

import { createAgent, run } from 'pawl'
import { describe, expect, test, vi } from 'vitest'
import { never, say } from '../support.ts'

describe('when a hook calls the model again', () => {
  const real = 'Your refund is approved.'
  const retry = (_request, next) => next().catch(() => next())
  const streamed = async ({ emit }) => {
    emit({ type: 'text.delta', delta: real })
    return { items: [say(real)] }
  }
  const whole = async () => ({ items: [say(real)] })
  const cutAfter = (event) => async (request) => {
    if (event) request.emit(event)
    throw new Error('The stream was cut.')
  }
  const fragment = { type: 'text.delta', delta: 'Your refund is den' }

  /** What a listener shows that starts afresh on each `step.start`, and the iterations of those. */
  async function listen(first, second, wrapRunner) {
    const runner = vi.fn(second).mockImplementationOnce(first)
    const seen = { shown: '', iterations: [] }
    const onEvent = (event) => {
      if (event.type.endsWith('.delta')) seen.shown += event.delta
      if (event.type !== 'step.start') return
      seen.shown = ''
      seen.iterations.push(event.iteration)
    }
    await run(createAgent({ runner, plugins: [{ name: 'retry', wrapRunner }] }), 'go', { onEvent })
    return seen
  }

  test.each([
    ['text, and the next attempt streams', fragment, streamed],
    ['text, and the next attempt does not stream', fragment, whole],
    ['reasoning', { type: 'reasoning.delta', delta: 'Deny it' }, streamed],
    ['a call', { type: 'tool.delta', toolCallId: 'a', toolName: 'deny', delta: '{"' }, streamed],
  ])('a repeated step.start voids streamed %s', async (_what, event, second) => {
    expect(await listen(cutAfter(event), second, retry)).toEqual({ shown: real, iterations: [1, 1] })
  })

  test('a whole response that the hook turns down is voided too', async () => {
    const first = async ({ emit }) => (emit(fragment), { items: [say(fragment.delta)] })
    const again = (_request, next) => next().then(() => next())
    expect(await listen(first, streamed, again)).toEqual({ shown: real, iterations: [1, 1] })
  })

  test("a hook's own answer replaces what a failed attempt streamed", async () => {
    const fallBack = (_request, next) => next().catch(whole)
    expect((await listen(cutAfter(fragment), whole, fallBack)).shown).toBe(real)
  })

  test('an attempt that the hook gave up on is no longer heard', async () => {
    let emitLate
    const first = ({ emit }) => ((emitLate = emit), emit(fragment), never())
    const second = (request) => (emitLate({ type: 'text.delta', delta: 'ied.' }), streamed(request))
    const impatient = (_request, next) => {
      void next()
      return vi.waitUntil(() => emitLate, { interval: 1 }).then(() => next())
    }
    expect((await listen(first, second, impatient)).shown).toBe(real)
  })

  test('step.start is not repeated if nothing had streamed', async () => {
    expect(await listen(cutAfter(), streamed, retry)).toEqual({ shown: real, iterations: [1] })
  })
})

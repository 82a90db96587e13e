import { approve, cancel, readThread, resume, run, send } from 'pawl'
import { describe, expect, test } from 'vitest'
import { begin, desk, pass, soon, useFakeClock } from '../conversations/desk.ts'
import { afterCrash, codes, never, spyTool } from '../support.ts'

useFakeClock()

const unavailable = () => Object.assign(new Error('Down'), { code: 'tool_unavailable', toolName: 'ship' })

describe('an approved tool with retries that is unavailable', () => {
  async function approving(...errors) {
    const ship = spyTool('ship', { approval: true, retries: 1 }, () =>
      errors[0] ? Promise.reject(errors.shift()) : 'ok',
    )
    const { agent, thread } = desk({ tools: [ship] })
    const [{ id }] = (await run(agent, 'ship', { thread })).pending
    const { result } = await begin(agent, approve(id), { thread })
    return { agent, thread, result }
  }

  test('keeps its approval, and runs once it is back', async () => {
    const { agent, thread, result } = await approving(unavailable(), unavailable())
    expect(await soon(result)).toMatchObject({ status: 'paused', reason: 'sleep' })
    await pass(1000)
    expect(codes(await run(agent, resume(), { thread }))).toEqual(['ok'])
  })

  test('fails if an earlier attempt may have had an effect', async () => {
    const { result } = await approving(new Error('Reset'), unavailable())
    expect(codes(await soon(result))).toEqual(['failed'])
  })

  test('is known not to have run if it is stopped between attempts', async () => {
    const { thread, result } = await approving(unavailable())
    await send(thread, cancel())
    expect(codes(await soon(result))).toEqual(['cancelled'])
  })
})

test('an idempotent call that is unavailable after a crash waits for its time, and the thread is due then', async () => {
  const tries = [never, () => Promise.reject(unavailable())]
  const ship = spyTool('ship', { approval: true, idempotent: true }, () => tries.shift()())
  const { agent, thread: first } = desk({ tools: [ship] })
  const [{ id }] = (await run(agent, 'ship', { thread: first })).pending
  await begin(agent, approve(id), { thread: first })
  const thread = await afterCrash(first)
  expect(await soon(run(agent, resume(), { thread }), 1)).toMatchObject({ status: 'paused', reason: 'sleep' })
  expect((await readThread(thread)).dueAt).toBeLessThanOrEqual(Date.now() + 1000)
})

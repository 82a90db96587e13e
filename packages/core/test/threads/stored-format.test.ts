import { readFileSync } from 'node:fs'
import { answer, approve, memoryThread, readThread, resume, run, StorageError } from 'pawl'
import { describe, expect, test, vi } from 'vitest'
import { stepToolAgent, storedAgent } from './stored-agent.ts'
import { rejection } from '../support.ts'

// These files are the promise that stored threads keep opening. Never edit or regenerate them: add a folder.
const stored = (name) => JSON.parse(readFileSync(new URL(`../fixtures/v1/${name}.json`, import.meta.url), 'utf8'))

describe('threads of format version 1', () => {
  test('a finished one opens whole, gives its result and takes another turn', async () => {
    const { agent, lookUp, script } = storedAgent()
    const thread = memoryThread(stored('finished'))
    const view = await readThread(thread)
    expect(view).toMatchObject({
      status: 'done',
      state: { order: 'A-17', iterations: 4 },
      decisions: [
        { type: 'approve', by: 'manager', at: Date.UTC(2026, 0, 1) },
        { type: 'answer', output: 5 },
      ],
      turns: [{ turnId: 'first', usage: { modelCalls: 7, inputTokens: 60 }, subAgents: [{ items: { length: 3 } }] }],
    })
    expect(view.items.map((item) => item.role ?? item.type).join(' ')).toBe(
      'user reasoning tool_call tool_result tool_call tool_result tool_call tool_result assistant user assistant',
    )
    expect(view.items[1].provider).toEqual({ source: 'sample', data: { signature: 'c2ln' } })
    expect(view.items[3].output.note).toBe('nul \0, lone \ud800, emoji 🧾')
    expect((await run(agent, resume(), { thread })).output).toEqual({ ok: true })
    expect((await run(agent, 'Again', { thread })).status).toBe('paused')
    expect(script.requests[0].items.slice(0, -1)).toEqual(view.items)
    expect(lookUp.execute).not.toHaveBeenCalled()
  })

  test('one paused in a sub-agent is approved, with the key it always had, and finishes', async () => {
    const { agent, lookUp, refund } = storedAgent()
    const entries = stored('paused-in-sub-agent')
    const thread = memoryThread(entries)
    const { pending } = await readThread(thread)
    expect(pending).toMatchObject([{ toolName: 'refund', input: { dollars: 40 }, path: ['billing'] }])
    const next = await run(agent, approve(pending[0].id), { thread })
    expect((await run(agent, answer(next.pending[0].id, 5), { thread })).output).toEqual({ ok: true })
    expect(refund.execute.mock.calls.map(([, ctx]) => ctx.idempotencyKey)).toEqual([`${entries[0].writer}-1.0-0.0`])
    expect(lookUp.execute).not.toHaveBeenCalled()
  })

  test('one paused on a tool from dynamicParams finds that tool again', async () => {
    const thread = memoryThread(stored('paused-on-step-tool'))
    const { pending } = await readThread(thread)
    expect((await run(stepToolAgent(), approve(pending[0].id), { thread })).toolResults[0].output).toBe('trial')
  })

  test('one that crashed in a tool does not run it again', async () => {
    const { agent, refund } = storedAgent()
    const thread = memoryThread(stored('crashed-in-tool'))
    expect((await run(agent, resume(), { thread })).pending).toMatchObject([{ toolName: 'rate' }])
    expect((await readThread(thread)).turns[0].subAgents[0].items[1].code).toBe('outcome_unknown')
    expect(refund.execute).not.toHaveBeenCalled()
  })
})

test('fields that a later release may add are ignored', async () => {
  const entries = stored('finished')
  const later = entries.map((entry) => ({ ...entry, added: 1 }))
  expect(await readThread(memoryThread(later))).toEqual(await readThread(memoryThread(entries)))
})

describe('a log that cannot be trusted', () => {
  const replace = (change) => (entries, at) => entries.with(at, change(entries[at]))

  test.each([
    ['is from a newer version', 'step', replace((entry) => ({ ...entry, v: 4 })), /newer Pawl/],
    ['has no version', 'step', replace(({ v, ...entry }) => entry), /"v" is missing/],
    ['has a null', 'step', replace(() => null), /damaged/],
    ['has an unknown kind', 'step', replace((entry) => ({ ...entry, type: 'constructor' })), /"type"/],
    ['has a wrong field', 'step', replace((entry) => ({ ...entry, items: [{ type: 'message' }] })), /items\.0/],
    ['has a stray writer', 'step', replace((entry) => ({ ...entry, writer: 'other' })), /lease/],
    ['has a start with no call', 'start', replace((entry) => ({ ...entry, callId: 'other' })), /call is unknown/],
    ['has lost a step', 'step', (entries, at) => entries.toSpliced(at, 1), /call is unknown/],
    ['has lost a sub-agent', 'child', (entries, at) => entries.toSpliced(at, 1), /has not begun/],
  ])('because it %s gives the position, and is not written to', async (_, type, damage, message) => {
    const entries = stored('finished')
    const position = entries.findIndex((entry) => entry.type === type)
    const thread = memoryThread(damage(entries, position))
    const append = vi.spyOn(thread, 'append')
    for (const open of [() => readThread(thread), () => run(storedAgent().agent, 'hi', { thread })]) {
      const error = await rejection(open(), StorageError)
      expect(error.position).toBe(position)
      expect(error.message).toMatch(message)
      expect(error.message).toContain(`Entry ${position} `)
    }
    expect(append).not.toHaveBeenCalled()
  })
})

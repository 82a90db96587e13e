import { readdirSync, readFileSync } from 'node:fs'
import { approve, memoryThread, readThread, resume, rewind, run, user } from 'pawl'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { amountsPaid, desk, endings, lines, transcript } from '../conversations/desk.ts'
import { notesAgent, returnsAgent, teamAgent, unloadingDesk } from './stored-agents-v2.ts'

// These files are the promise that stored threads keep opening. Never edit or regenerate them: add a file.
const folder = new URL('../fixtures/v2/', import.meta.url)
const entriesIn = (file) => JSON.parse(readFileSync(new URL(file, folder), 'utf8'))
const stored = (name) => memoryThread(entriesIn(`${name}.json`))
const firstWriter = async (thread) => (await thread.read())[0].writer

afterEach(() => void vi.useRealTimers())

describe('threads of format version 2', () => {
  test('one with an amended approval and a message in its inbox runs both', async () => {
    const { agent, refund } = desk({ depth: 1 })
    const thread = stored('inbox')
    expect(await readThread(thread)).toMatchObject({ status: 'paused', pending: [], inbox: { length: 2 } })
    expect(await run(agent, resume(), { thread })).toMatchObject({ turnId: 'ask', status: 'done' })
    expect(await run(agent, resume(), { thread })).toMatchObject({ turnId: 'thanks', text: 'Re: thanks' })
    expect(amountsPaid(refund)).toEqual([25])
  })

  test('one that was steered and cancelled runs the message that was left waiting', async () => {
    const { agent } = desk()
    const thread = stored('steered-and-cancelled')
    expect(await readThread(thread)).toMatchObject({
      reason: 'cancelled',
      partialText: 'One mom',
      inbox: [{ turnId: 'third' }],
    })
    expect((await run(agent, 'second', { thread, turnId: 'second' })).turnId).toBe('first')
    await run(agent, resume(), { thread })
    expect(await transcript(thread)).toEqual([
      'user: first',
      'assistant: Re: first',
      'user: second',
      'user: third',
      'assistant: Re: third',
    ])
  })

  test('one with a call in the background pays it, with the key it always had, and not the one it has delivered', async () => {
    const { agent, refund } = desk({ depth: 1 })
    const thread = stored('background')
    const { pending } = await readThread(thread)
    expect(await endings(thread)).toEqual(['superseded', 'done', 'superseded', 'done'])
    expect(pending).toMatchObject([{ input: { amount: 5 }, background: true }])
    await run(agent, approve(pending[0].id), { thread })
    const { writer } = (await thread.read()).find(({ turnId }) => turnId === 'second')
    expect(refund.execute.mock.calls).toMatchObject([[{ amount: 5 }, { idempotencyKey: `${writer}-0.0-0.0` }]])
    expect((await transcript(thread)).filter((line) => line.startsWith('result: paid'))).toEqual([
      'result: paid 40',
      'result: paid 5',
    ])
  })

  test('one that was rewound and regenerated shows the model what is left, and goes back again', async () => {
    const { agent, requests } = desk()
    const thread = stored('went-back')
    expect((await readThread(thread)).turns).toMatchObject([{}, { rewound: true }, {}, { replaces: 'edit' }])
    await run(agent, [rewind('again'), user('bye')], { thread })
    expect(lines(requests[0].items)).toEqual([
      'user: hello',
      'assistant: Re: hello',
      expect.stringMatching(/^system: .*refund \{"amount":40\}/),
      'user: never mind',
      'assistant: Re: never mind',
      'user: bye',
    ])
  })

  test('one that was handed over is carried on by the agent in charge', async () => {
    const { agent, refund } = teamAgent()
    const thread = stored('handed-over')
    const { pending } = await readThread(thread)
    expect(await run(agent, approve(pending[0].id), { thread })).toMatchObject({ agent: 'billing', text: 'Paid.' })
    expect(refund.execute).toHaveBeenCalledOnce()
  })

  test('one with a kept and an inherited history gives the kept one back to its sub-agent', async () => {
    const thread = stored('sub-agent-histories')
    expect((await transcript(thread)).at(-1)).toBe('assistant: one,two,note two')
    expect((await run(notesAgent('keep').agent, 'three', { thread })).text).toBe('note one,note three')
  })

  test('one asleep in a durable tool wakes on time, and repeats no step', async () => {
    const { agent, buyLabel, refund } = returnsAgent()
    const thread = stored('asleep-in-durable-tool')
    const { reason, dueAt } = await readThread(thread)
    expect(reason).toBe('sleep')
    vi.setSystemTime(dueAt)
    const { toolResults } = await run(agent, resume(), { thread })
    expect(toolResults).toMatchObject([{ output: { label: 'L-1', intact: true, refund: 'paid' } }])
    expect(buyLabel).not.toHaveBeenCalled()
    expect(refund.execute.mock.calls[0][1].idempotencyKey).toBe(`${await firstWriter(thread)}-0.0_3`)
  })

  test('one whose message was transformed takes a repeat of the original for the same turn', async () => {
    const { agent, requests } = desk()
    const result = await run(agent, 'My PIN is 1234.', { thread: stored('transformed'), turnId: 'pin' })
    expect([result.text, requests]).toEqual(['Re: My PIN is ****.', []])
  })

  test('one that was unloaded pays a refund from before its checkpoint, and gets a checkpoint of the new layout', async () => {
    const { agent, refund, requests } = unloadingDesk()
    const entries = entriesIn('unloaded.json')
    const thread = memoryThread(entries)
    const { pending } = await readThread(thread)
    expect((await run(agent, approve(pending[0].id), { thread })).text).toBe('paid 40')
    expect(lines(requests[0].items)).toEqual([
      'user: A refund was asked for.',
      'user: summarise',
      'assistant: Re: summarise',
      'user: bye',
      'assistant: Re: bye',
      'result: paid 40',
    ])
    expect((await run(agent, 'thanks', { thread, turnId: 'thanks' })).text).toBe('Re: thanks')
    expect(requests).toHaveLength(1)
    expect(refund.execute.mock.calls).toMatchObject([
      [{ amount: 40 }, { idempotencyKey: `${entries[0].writer}-0.0-0.0` }],
    ])
    await run(agent, 'hello', { thread })
    const read = vi.spyOn(thread, 'read')
    await run(agent, 'hello again', { thread })
    expect(read.mock.settledResults.filter(({ value }) => value.length >= entries.length)).toEqual([])
  })

  test('the samples have every type of entry and every field that version 2 added', () => {
    const entries = readdirSync(folder).flatMap(entriesIn)
    const added = [
      'background',
      'call',
      'checkpoint',
      'deliver',
      'durable',
      'handoff',
      'inCharge',
      'inherits',
      'input',
      'join',
      'keptAs',
      'note',
      'regenerate',
      'rewind',
      'sentAt',
      'transformed',
      'unload',
      'withdraw',
    ]
    const present = entries.filter((entry) => entry.v === 2).flatMap((entry) => [entry.type, ...Object.keys(entry)])
    expect(added.filter((name) => !present.includes(name))).toEqual([])
  })
})

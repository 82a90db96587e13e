import { approve, asTool, cancel, createAgent, durableTool, memoryThread, readThread, run, send, user } from 'pawl'
import { describe, expect, test } from 'vitest'
import { call, codes, never, reopen, scripted, spyTool } from '../support.ts'

const gist = (events) => events.flatMap((event) => (event.type === 'data' ? [[event.name, event.data]] : []))
const storedEvents = async (thread) =>
  (await readThread(await reopen(thread), { events: true })).turns.flatMap(({ events }) => events)

async function observe(tools, options = {}) {
  const live = []
  const runner = scripted(call('draft', { input: 'Go' }))
  const agent = createAgent({ runner, tools })
  const onEvent = (event) => live.push(event)
  const result = await run(agent, 'Go', { onEvent, ...options })
  return { ...result, agent, runner, live, onEvent, stored: await storedEvents(result.thread) }
}

function writeDraft(_input, ctx) {
  for (const data of ['SECRET one', 'SECRET two']) ctx.write({ name: 'document', id: 'd', data })
}

describe('ctx.write', () => {
  test('sends each value at once, stores the last before the result, and shows no model any', async () => {
    const { live, stored, runner } = await observe([spyTool('draft', {}, writeDraft)])
    expect(gist(live)).toEqual([
      ['document', 'SECRET one'],
      ['document', 'SECRET two'],
    ])
    const at = stored.findIndex(({ type }) => type === 'data')
    expect(stored.slice(at, at + 2)).toEqual([
      live.findLast(({ type }) => type === 'data'),
      expect.objectContaining({ type: 'tool.result' }),
    ])
    expect(gist(stored)).toHaveLength(1)
    expect(JSON.stringify(runner.requests)).not.toContain('SECRET')
  })

  test('keeps each part that has no id, or another name', async () => {
    const execute = (_, { write }) => {
      for (const data of [1, 2]) write({ name: 'line', data })
      for (const name of ['a', 'b']) write({ name, id: 'same', data: 3 })
    }
    expect(gist((await observe([spyTool('draft', {}, execute)])).stored).join()).toBe('line,1,line,2,a,3,b,3')
  })

  test.each([
    ['throws', {}, () => Promise.reject(new Error('No.')), 'failed'],
    ['times out', { timeoutMs: 5 }, never, 'timeout'],
    ['is stopped', {}, (thread) => send(thread, cancel()).then(never), 'outcome_unknown'],
  ])('is stored also if the call %s', async (_ending, options, end, code) => {
    const thread = memoryThread()
    const execute = (input, ctx) => (writeDraft(input, ctx), end(thread))
    const result = await observe([spyTool('draft', options, execute)], { thread, leaseMs: 90 })
    expect([codes(result), gist(result.stored)]).toEqual([[code], [['document', 'SECRET two']]])
  })

  test("from a sub-agent's tool has that agent's path", async () => {
    const child = createAgent({ runner: scripted(call('inner')), tools: [spyTool('inner', {}, writeDraft)] })
    const { stored } = await observe([asTool(child, { name: 'draft' })])
    expect(stored.filter(({ type }) => type === 'data')).toMatchObject([{ path: ['draft'], toolCallId: 'inner' }])
  })

  test('from a durable tool is sent and stored once, however often it is replayed', async () => {
    const flow = durableTool({
      name: 'draft',
      async execute(_, ctx) {
        ctx.write({ name: 'stage', data: 'asking' })
        await ctx.call('pay', spyTool('pay', { approval: true }))
        ctx.write({ name: 'stage', data: 'paid' })
      },
    })
    const { agent, thread, pending, live, onEvent, stored } = await observe([flow])
    expect(gist(stored)).toEqual([['stage', 'asking']])
    await run(agent, approve(pending[0].id), { thread, onEvent })
    expect([gist(live).join(), gist(await storedEvents(thread)).join()]).toEqual(
      Array(2).fill('stage,asking,stage,paid'),
    )
  })

  test('of a part that is too large for the store gives a warning, and the result stands', async () => {
    const execute = (_, ctx) => ctx.write({ name: 'document', data: 'x'.repeat(3000) })
    const result = await observe([spyTool('draft', {}, execute)], {
      thread: { ...memoryThread(), maxEntryBytes: 2000 },
    })
    expect([codes(result), result.warnings]).toMatchObject([['ok'], [{ code: 'data_left_out' }]])
  })

  test.each(['subagent', 'background', 'tool-progress'])("refuses Pawl's own name %s", async (name) => {
    const { toolResults, live } = await observe([spyTool('draft', {}, (_, ctx) => ctx.write({ name, data: 1 }))])
    expect([toolResults[0].error, gist(live)]).toEqual([expect.stringContaining(`"${name}"`), []])
  })
})

test('a message keeps its metadata and data parts, and no runner is given them', async () => {
  const runner = scripted()
  const message = { ...user('Explain.'), metadata: { tab: 'SECRET' }, data: [{ name: 'quote', data: 'SECRET' }] }
  const { thread } = await run(createAgent({ runner }), message)
  await run(createAgent({ runner }), 'More.', { thread: await reopen(thread) })
  expect((await readThread(await reopen(thread))).items[0]).toEqual(message)
  expect(runner.requests.map(({ items }) => items[0])).toEqual([user('Explain.'), user('Explain.')])
  expect(JSON.stringify(runner.requests)).not.toContain('SECRET')
})

test("a message's data part cannot have one of Pawl's own names", async () => {
  const message = { ...user('Hi.'), data: [{ name: 'background', data: 1 }] }
  await expect(run(createAgent({ runner: scripted() }), message)).rejects.toThrow(/"background"/)
})

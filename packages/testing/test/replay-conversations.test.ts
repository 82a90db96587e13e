import { answer, approve, asTool, createAgent, durableTool, handoff, memoryThread, readThread } from 'pawl'
import { cancel, content, regenerate, rewind, run, send, user } from 'pawl'
import { compaction, guard, largeResults } from 'pawl/plugins'
import { replayRunner } from 'pawl/testing'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { call, say, spyTool } from '../../core/test/support.ts'
import { ask, gist, inOrder } from '../../core/test/together/support.ts'

const sources = [{ url: 'https://cats.example', title: 'Cats' }]
const refund = (options, execute) => spyTool('refund', { approval: true, ...options }, execute)
const expert = (runner, options, own) => asTool(createAgent({ name: 'expert', runner, ...own }), options)

async function twoTurns(agent, thread) {
  for (const message of 'AB') await run(agent, message, { thread, turnId: message })
}

const amended = (execute) => ({
  responses: [call('refund', { amount: 9 }), say('Paid.')],
  async talk(runner, thread) {
    const agent = createAgent({ runner, tools: [refund({}, execute)] })
    const { pending } = await run(agent, 'Refund', { thread })
    await run(agent, approve(pending[0].id, { input: { amount: 5 } }), { thread })
  },
})

/** Each has the model's responses, and the app's side of the conversation. */
const conversations = {
  'a background call': {
    responses: [call('refund'), say('Soon.'), say('Welcome.'), say('Paid.')],
    async talk(runner, thread) {
      const agent = createAgent({ runner, tools: [refund({ background: true })] })
      const { pending } = await run(agent, 'Refund', { thread })
      await run(agent, 'Thanks', { thread })
      await run(agent, approve(pending[0].id), { thread })
    },
  },
  'a sub-agent that a message sends to the background': {
    responses: [ask('expert'), call('refund'), say('Welcome.'), say('Refunded.'), say('Paid.')],
    async talk(runner, thread) {
      const agent = createAgent({ runner, tools: [expert(runner, { history: 'inherit' }, { tools: [refund()] })] })
      const { pending } = await run(agent, 'Refund', { thread })
      await run(agent, 'Thanks', { thread, whilePaused: 'keep' })
      await run(agent, approve(pending[0].id), { thread })
    },
  },
  steering: {
    responses: [call('look'), say('Both done.')],
    talk(runner, thread) {
      const look = spyTool('look', {}, async () => void (await send(thread, 'Also this', { whileBusy: 'steer' })))
      return run(createAgent({ runner, tools: [look] }), 'Go', { thread })
    },
  },
  'a rewind past an effect': {
    responses: [say('One.'), call('pay'), say('Two.'), say('Three.'), say('Four.')],
    async talk(runner, thread) {
      const agent = createAgent({ runner, tools: [spyTool('pay')] })
      await twoTurns(agent, thread)
      await run(agent, [rewind('B'), user('C')], { thread })
      await run(agent, 'D', { thread })
    },
  },
  'two regenerated answers': {
    responses: [call('look'), say('One.'), say('Two.'), say('Three.'), say('Four.')],
    async talk(runner, thread) {
      const agent = createAgent({ runner, tools: [spyTool('look')] })
      for (const input of ['A', regenerate(), regenerate(), 'B']) await run(agent, input, { thread })
    },
  },
  'a handoff': {
    responses: [call('billing'), say('One.'), say('Two.')],
    talk: (runner, thread) =>
      twoTurns(
        createAgent({ name: 'triage', runner, tools: [handoff(createAgent({ name: 'billing', runner }))] }),
        thread,
      ),
  },
  'a kept history, rewound': {
    responses: [1, 2, 3].flatMap((n) => [ask('expert'), say(`Answer ${n}.`), say(`Said ${n}.`)]),
    async talk(runner, thread) {
      const agent = createAgent({ runner, tools: [expert(runner, { history: 'keep' })] })
      await twoTurns(agent, thread)
      await run(agent, [rewind('B'), user('C')], { thread })
    },
  },
  'a kept sub-agent whose typed answer was repaired': {
    responses: [ask('expert'), say('no'), say('{"n":1}'), say('One.'), ask('expert'), say('{"n":2}'), say('Two.')],
    talk: (runner, thread) =>
      twoTurns(
        createAgent({ runner, tools: [expert(runner, { history: 'keep' }, { output: v.object({ n: v.number() }) })] }),
        thread,
      ),
  },
  'an amended approval that gives text': amended(() => 'paid\n\nin full'),
  'an amended approval that gives JSON': amended((input) => input),
  'an amended approval that gives content': amended(() => content([{ type: 'text', text: 'paid' }])),
  'an amended approval that fails': amended(() => Promise.reject(new Error('No funds.'))),
  'a result that largeResults shortens': {
    responses: [call('look'), say('One.'), say('Two.')],
    talk(runner, thread) {
      const tools = [spyTool('look', {}, () => 'word '.repeat(50_000))]
      return twoTurns(createAgent({ runner, tools, plugins: [largeResults()] }), thread)
    },
  },
  'a guard': {
    responses: [say('Card 4242.'), say('Two.')],
    talk(runner, thread) {
      const check = (text) => text.replace(/4242|B/, '[hidden]')
      return twoTurns(createAgent({ runner, plugins: [guard({ input: check, output: check })] }), thread)
    },
  },
  "a sub-agent's sources": {
    responses: [ask('expert'), { ...say('Cats purr.'), sources }, say('One.'), say('Two.')],
    talk: (runner, thread) => twoTurns(createAgent({ runner, tools: [expert(runner)] }), thread),
  },
  'a durable tool that asks a person and a sub-agent': {
    responses: [call('flow'), say('Fine.'), say('Done.')],
    async talk(runner, thread) {
      const inner = expert(runner, { history: 'inherit' })
      const execute = async (_, ctx) => ctx.call('check', inner, { input: await ctx.ask('topic', {}, v.string()) })
      const agent = createAgent({ runner, tools: [durableTool({ name: 'flow', execute })] })
      const { pending } = await run(agent, 'Go', { thread })
      await run(agent, answer(pending[0].id, 'cats'), { thread })
    },
  },
}

async function record({ responses, talk }) {
  const [runner, thread] = [inOrder(...responses), memoryThread()]
  await talk(runner, thread)
  expect(runner.requests).toHaveLength(responses.length)
  return thread
}

async function outline(thread) {
  const { turns } = await readThread(thread)
  return turns.map(({ status, items, subAgents }) => [status, gist(items), subAgents.map((each) => gist(each.items))])
}

test.each(Object.entries(conversations))('a thread with %s is played again', async (_, conversation) => {
  const [recorded, again] = [await record(conversation), memoryThread()]
  await conversation.talk(replayRunner(recorded), again)
  expect(await outline(again)).toEqual(await outline(recorded))
})

test('a changed result of an amended call is a difference', async () => {
  const recorded = await record(amended(() => 'paid'))
  await expect(amended(() => 'not paid').talk(replayRunner(recorded), memoryThread())).rejects.toThrow(
    /now: .*"not paid"/,
  )
})

test.each([
  ['keep', 'fresh'],
  ['fresh', 'keep'],
  ['inherit', 'fresh'],
  ['fresh', 'inherit'],
])("a sub-agent whose history was '%s' and is now '%s' is a difference", async (before, now) => {
  const talk = (history) => (runner, thread) =>
    twoTurns(createAgent({ runner, tools: [expert(runner, { history })] }), thread)
  const responses = [1, 2].flatMap((n) => [ask('expert', `Task ${n}`), say(`Answer ${n}.`), say(`Said ${n}.`)])
  const recorded = await record({ responses, talk: talk(before) })
  await expect(talk(now)(replayRunner(recorded), memoryThread())).rejects.toThrow('not in the recording')
})

test('a turn that follows a stopped answer is played again', async () => {
  const thread = memoryThread()
  function stopped({ emit }) {
    emit({ type: 'text.delta', delta: 'One mom' })
    return send(thread, cancel()).then(() => new Promise(() => {}))
  }
  await run(createAgent({ runner: stopped }), 'Go', { thread })
  const again = memoryThread(await thread.read())
  await run(createAgent({ runner: inOrder(say('Two.')) }), 'Go on', { thread })
  expect((await readThread(thread)).items[1].cutShort).toBe(true)
  expect((await run(createAgent({ runner: replayRunner(thread) }), 'Go on', { thread: again })).text).toBe('Two.')
})

test('a difference after a handoff names the agent that was in charge', async () => {
  const talk = (output) => (runner, thread) => {
    const billing = createAgent({ name: 'billing', runner, tools: [spyTool('look', {}, () => output)] })
    return run(createAgent({ name: 'triage', runner, tools: [handoff(billing)] }), 'Go', { thread })
  }
  const recorded = await record({ responses: [call('billing'), call('look'), say('Done.')], talk: talk(1) })
  await expect(talk(2)(replayRunner(recorded), memoryThread())).rejects.toThrow(
    /model call 3, by "billing", which differs at item 5.*recorded: result of look: 1\n  now:      result of look: 2/s,
  )
})

describe.each([false, true])('a thread that was compacted (unload: %s)', (unload) => {
  const turnCount = 8
  const responses = Array.from({ length: turnCount }, (_, n) => [
    ask('expert', `Task ${n}`),
    call('look'),
    say(`Answer ${n}. ${'word '.repeat(150)}`),
    say(`Said ${n}.`),
  ]).flat()

  async function talk(runner, thread, summariser, lastOutput = 'seen') {
    const plugins = summariser ? [compaction({ runner: summariser, maxTokens: 1000, unload })] : []
    for (let n = 1; n <= turnCount; n++) {
      const tools = [spyTool('look', {}, () => (n === turnCount ? lastOutput : 'seen'))]
      const agent = createAgent({ runner, plugins, tools: [expert(runner, { history: 'keep' }, { tools })] })
      await run(agent, `Question ${n}`, { thread })
    }
  }

  async function recordCompacted() {
    const summariser = async () => ({ items: [say('So far.')], model: 'small', usage: { inputTokens: 7 } })
    const thread = await record({ responses, talk: (runner, empty) => talk(runner, empty, summariser) })
    expect((await readThread(thread)).usageByModel.small.modelCalls).toBeGreaterThan(1)
    return thread
  }

  test.each(['with', 'without'])('is played again %s compaction, at the recorded cost', async (mode) => {
    const [recorded, again] = [await recordCompacted(), memoryThread()]
    const runner = replayRunner(recorded)
    await talk(runner, again, mode === 'with' && runner)
    expect(await outline(again)).toEqual(await outline(recorded))
    expect((await readThread(again)).usageByModel).toEqual((await readThread(recorded)).usageByModel)
  })

  test('still shows a difference', async () => {
    const runner = replayRunner(await recordCompacted())
    await expect(talk(runner, memoryThread(), runner, 'gone')).rejects.toThrow('now:      result of look: "gone"')
  })
})

import { approve, run, RunnerError, send, tool } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { hangOnCall, shop, slowTool } from '../../packages/http/test/shop.ts'
import { protocols } from './clients.ts'
import { eventually, forbidClientWarnings, visit } from './serving.ts'

forbidClientWarnings()

const userTexts = ({ items }: any) => items.flatMap(({ role, content }: any) => (role === 'user' ? content : []))

describe.each(protocols)('$name', (protocol) => {
  /** A tab whose first message is being answered, and is held up in a tool. */
  async function inMidAnswer(options = {}) {
    const { slow, started, release } = slowTool()
    const site = await visit(protocol, options, shop([slow]))
    site.model.enqueueToolCall('slow').enqueueResponse({ content: 'One.' }).enqueueResponse({ content: 'Two.' })
    const answering = site.tab.say('first')
    await started
    await eventually(() => expect(JSON.stringify(site.tab.messages())).toContain('slow'))
    const queued = () => eventually(async () => expect((await site.view()).inbox).toHaveLength(1))
    return { ...site, answering, release, queued }
  }

  /** A tab whose refund waits for an approval. */
  async function withRefund(options = {}) {
    const site = await visit(protocol, options)
    site.model.enqueueToolCall('refund', { dollars: 40 })
    await site.tab.say('refund')
    return { ...site, id: site.tab.asked()[0] as string }
  }

  describe('a message that was refused', () => {
    test('reaches the model with the next, once', async () => {
      const { model, newTab, answering, release } = await inMidAnswer({ whileBusy: 'refuse' })
      const tab = await newTab()
      await expect(tab.say('order A-17')).rejects.toThrow('thread_busy')
      release()
      await answering
      await tab.say('hello?')
      await tab.carryOn()
      expect(tab.lines().filter((line) => !/first|One/.test(line))).toEqual([
        'user: order A-17',
        'user: hello?',
        'assistant: Two.',
      ])
      model.enqueueResponse({ content: 'Three.' })
      await tab.say('thanks')
      expect(userTexts(model.requests.at(-1))).toEqual(['first', 'order A-17', 'hello?', 'thanks'])
      expect((await newTab()).lines()).toContain('user: order A-17')
    })

    test('as empty does not block the next', async () => {
      const { model, tab } = await visit(protocol)
      model.enqueueResponse({ content: 'Hello.' })
      await expect(tab.say('', 'empty')).rejects.toThrow('empty')
      await tab.say('Hi')
      expect(userTexts(model.requests[0])).toEqual(['Hi'])
    })

    test('as too large for the store does not block the next', async () => {
      const app = shop()
      const thread = () => ({ ...app.stored(), maxEntryBytes: 2000 })
      const { model, tab, onError } = await visit(protocol, { thread }, app)
      model.enqueueResponse({ content: 'Hello.' })
      await expect(tab.say('x'.repeat(3000), 'large')).rejects.toThrow(/too_large.*2000/)
      await tab.say('Hi')
      expect([userTexts(model.requests[0]), onError.mock.calls]).toEqual([['Hi'], []])
    })

    test('by an open request does not keep the client from deciding it', async () => {
      const { model, tab, id, paid } = await withRefund({ whilePaused: 'refuse' })
      model.enqueueResponse({ content: 'Paid.' })
      await expect(tab.say('hey')).rejects.toThrow('thread_paused')
      await tab.approve(id)
      expect([paid, tab.lines()]).toEqual([[40], expect.arrayContaining(['assistant: Paid.'])])
    })
  })

  test('a message whose turn failed is not taken a second time with the next', async () => {
    const { model, tab } = await visit(protocol, { whilePaused: 'refuse' })
    model.enqueueError(new Error('Refused for good.')).enqueueResponse({ content: 'Hello.' })
    await expect(tab.say('first')).rejects.toThrow('runner')
    await tab.say('second')
    expect(userTexts(model.requests[1])).toEqual(['first', 'second'])
  })

  describe('in mid-answer', () => {
    test('a second message waits, shows after a reload, and is answered next', async () => {
      const { newTab, answering, release, queued } = await inMidAnswer({ whileBusy: 'wait' })
      const tab = await newTab()
      const second = tab.say('second')
      await queued()
      expect((await newTab()).lines()).toEqual(['user: first', 'user: second'])
      release()
      await Promise.all([answering, second])
      expect(tab.lines().slice(-2)).toEqual(['user: second', 'assistant: Two.'])
      expect((await newTab()).lines()).toEqual(['user: first', 'assistant: One.', 'user: second', 'assistant: Two.'])
    })

    test.each(['wait', 'steer'])('the same tab can send a second message (%s)', async (whileBusy) => {
      const { tab, model, answering, release, queued } = await inMidAnswer({ whileBusy })
      const second = tab.say('second')
      await queued()
      release()
      await Promise.all([answering, second])
      await tab.carryOn()
      const answers = whileBusy === 'wait' ? ['assistant: One.', 'assistant: Two.'] : ['assistant: One.']
      expect(tab.lines().toSorted()).toEqual([...answers, 'user: first', 'user: second'])
      expect(userTexts(model.requests.at(-1))).toEqual(['first', 'second'])
    })

    test('a steering message joins the turn, and is not taken again with the next', async () => {
      const { model, newTab, answering, release, queued } = await inMidAnswer({ whileBusy: 'steer' })
      const tab = await newTab()
      const second = tab.say('second')
      await queued()
      release()
      await Promise.all([answering, second])
      expect((await newTab()).lines()).toEqual(['user: first', 'user: second', 'assistant: One.'])
      const editor = await newTab()
      await expect(editor.edit('second', 'changed')).rejects.toThrow('turn_conflict')
      await tab.say('third')
      expect(model.requests.map(userTexts).slice(1)).toEqual([
        ['first', 'second'],
        ['first', 'second', 'third'],
      ])
    })

    test('a reloaded tab joins the answer, and a join after its end changes nothing', async () => {
      const { tab, model, newTab, answering, release } = await inMidAnswer()
      const reloaded = await newTab()
      const joining = reloaded.join()
      setTimeout(release, 100)
      await Promise.all([answering, joining])
      await reloaded.join()
      expect([reloaded.lines(), reloaded.outputs()]).toEqual([tab.lines(), ['at last']])
      expect([reloaded.ending().status, model.requests.length]).toEqual(['done', 2])
    })

    test('a reloaded tab joins the answer above a message that waits', async () => {
      const { tab, newTab, answering, release, queued } = await inMidAnswer({ whileBusy: 'wait' })
      const second = tab.say('second')
      await queued()
      const reloaded = await newTab()
      const joining = reloaded.join()
      await eventually(() => expect(reloaded.hasResponse()).toBe(true))
      release()
      await Promise.all([answering, second, joining])
      await reloaded.carryOn()
      expect(reloaded.lines().toSorted()).toEqual(['assistant: One.', 'assistant: Two.', 'user: first', 'user: second'])
    })

    test('an edit of a message that waits is refused, not taken for the original', async () => {
      const { tab, newTab, answering, release, queued } = await inMidAnswer({ whileBusy: 'wait', edits: true })
      const second = tab.say('second')
      await queued()
      await expect((await newTab()).edit('second', 'changed')).rejects.toThrow('turn_conflict')
      release()
      await Promise.all([answering, second])
    })

    test('a message that came with a later one can be edited after a reload', async () => {
      const { model, newTab, answering, release } = await inMidAnswer({ edits: true, whileBusy: 'refuse' })
      const tab = await newTab()
      await expect(tab.say('order A-17')).rejects.toThrow('thread_busy')
      release()
      await answering
      model.enqueueResponse({ content: 'Three.' }).enqueueResponse({ content: 'Edited.' })
      await tab.say('hello?')
      await tab.say('thanks')
      const reloaded = await newTab()
      const { id } = reloaded.messages().find((each: any) => JSON.stringify(each).includes('A-17'))
      for (const _ of [1, 2]) await reloaded.edit(id, 'order A-18')
      expect([userTexts(model.requests.at(-1)), model.requests.length]).toEqual([['first', 'order A-18'], 5])
      const lines = ['user: first', 'assistant: One.', 'user: order A-18', 'assistant: Edited.']
      expect([reloaded.lines(), (await newTab()).lines()]).toEqual([lines, lines])
    })

    test('a tab that was cut off sends again and catches up, while the turn goes on', async () => {
      const { tab, model, answering, release } = await inMidAnswer({ whileBusy: 'wait', waitUntil() {} })
      await tab.hangUp()
      await answering
      const again = tab.carryOn()
      setTimeout(release, 100)
      await again
      expect([tab.lines(), tab.outputs()]).toEqual([['user: first', 'assistant: One.'], ['at last']])
      expect(model.requests).toHaveLength(2)
    })

    test('Stop ends the turn from another request, and cannot end the next', async () => {
      const { tab, stop, answering, view } = await inMidAnswer({ leaseMs: 3000, waitUntil() {} })
      expect(await stop('another message')).toEqual({ cancelled: false })
      expect(await stop('first')).toEqual({ cancelled: true })
      await answering
      expect(tab.ending()).toMatchObject({ status: 'stopped', reason: 'cancelled' })
      await tab.say('second')
      expect(await stop('first')).toEqual({ cancelled: false })
      expect((await view()).turns.map(({ status }) => status)).toEqual(['stopped', 'done'])
    })

    test.each(['wait', 'steer'])(
      'a Stop that names a waiting message ends the answer before it (%s)',
      async (whileBusy) => {
        const { tab, stop, answering, queued, view } = await inMidAnswer({ whileBusy, leaseMs: 3000 })
        const second = tab.say('second')
        await queued()
        expect(await stop('second')).toEqual({ cancelled: true })
        await Promise.all([answering, second])
        expect((await view()).turns).toMatchObject([{ reason: 'cancelled' }, { turnId: 'second', status: 'done' }])
      },
    )

    test('a Stop that also hangs up is not undone by sending again', async () => {
      const { tab, model, stop, answering, view } = await inMidAnswer({ whileBusy: 'wait' })
      await Promise.all([stop(), tab.hangUp(), answering])
      await tab.carryOn()
      expect([(await view()).reason, model.requests.length]).toEqual(['cancelled', 1])
    })
  })

  test('a Stop that names a waiting message leaves a paused turn and its request alone', async () => {
    const { stored, stop, view } = await withRefund()
    await send(stored(), 'second', { turnId: 'second' })
    expect([await stop('second'), (await view()).pending.length]).toEqual([{ cancelled: false }, 1])
  })

  describe('after a Stop in mid-sentence', () => {
    async function stopped(options = {}) {
      const site = await visit(protocol, { leaseMs: 1500, ...options }, shop([], { plugins: [hangOnCall(2)] }))
      site.model.enqueueToolCall('look_up')
      const answering = site.tab.say('where')
      await eventually(async () => expect(site.tab.outputs()).toEqual(['shipped']))
      await site.stop()
      await answering
      return site
    }

    test('the words that were shown are still there after a reload, and after sending again', async () => {
      const { tab, newTab } = await stopped()
      const ids = tab.messages().map(({ id }: any) => id)
      const reloaded = await newTab()
      await tab.carryOn()
      const lines = ['user: where', 'assistant: HALF A SENT']
      expect([reloaded.lines(), tab.lines()]).toEqual([lines, lines])
      expect(reloaded.messages().map(({ id }: any) => id)).toEqual(ids)
    })

    test('words that expose hides are not in the history either', async () => {
      const { newTab, view } = await stopped({ expose: ({ type }: any) => type !== 'text.delta' })
      expect([(await newTab()).lines(), (await view()).partialText]).toEqual([['user: where'], 'HALF A SENT'])
    })
  })

  test('a tab that sends again takes the turn over once the process that ran it has died', async () => {
    const app = shop([], { plugins: [hangOnCall(2)] })
    const { agent, model, stored, newTab } = await visit(protocol, { whileBusy: 'wait' }, app)
    model.enqueueToolCall('look_up').enqueueResponse({ content: 'Shipped.' })
    let isDead = false
    const append = (at: number, entries: any) => (isDead ? new Promise<never>(() => {}) : stored().append(at, entries))
    const onEvent = ({ type }: any) => (isDead ||= type === 'text.delta')
    const killed = new AbortController()
    const options = { thread: { ...stored(), append }, turnId: 'm', leaseMs: 1500, onEvent, signal: killed.signal }
    const dying = Promise.allSettled([run(agent, 'where', options)])
    await eventually(() => expect(isDead).toBe(true))
    const tab = await newTab()
    await tab.carryOn()
    expect([tab.lines(), tab.outputs()]).toEqual([['user: where', 'assistant: Shipped.'], ['shipped']])
    killed.abort()
    await dying
  })

  test('joining an empty thread changes nothing', async () => {
    const { tab } = await visit(protocol)
    await tab.join()
    expect(tab.messages()).toEqual([])
  })

  test('one message posted twice at once is answered once, to both', async () => {
    const { tab, model, newTab } = await visit(protocol, { whileBusy: 'wait' })
    model.enqueueToolCall('look_up').enqueueResponse({ content: 'Shipped.' })
    const tabs = [tab, await newTab()]
    await Promise.all(tabs.map((each) => each.say('where')))
    for (const each of tabs)
      expect([each.lines(), each.outputs()]).toEqual([['user: where', 'assistant: Shipped.'], ['shipped']])
    expect(model.requests).toHaveLength(2)
  })

  test('two tabs that approve at once both get the receipt', async () => {
    const { tab, model, newTab, id, paid } = await withRefund({ whileBusy: 'wait' })
    model.enqueueResponse({ content: 'Paid.' })
    const tabs = [tab, await newTab()]
    await Promise.all(tabs.map((each) => each.approve(id)))
    for (const each of tabs) expect([each.lines().at(-1), each.outputs()]).toEqual(['assistant: Paid.', [{ paid: 40 }]])
    expect(paid).toEqual([40])
  })

  describe('while an approval waits in the background', () => {
    async function chattedOn() {
      const site = await withRefund({ whilePaused: 'keep' })
      site.model.enqueueResponse({ content: 'You are welcome.' }).enqueueResponse({ content: 'Paid.' })
      await site.tab.say('thanks')
      return site
    }
    const lines = ['user: refund', 'user: thanks', 'assistant: You are welcome.', 'assistant: Paid.']

    test('the customer chats on, approves it later and sees the outcome', async () => {
      const { tab, newTab, id, paid, model } = await chattedOn()
      expect([tab.asked(), (await newTab()).asked(), paid]).toEqual([[id], [id], []])
      await tab.approve(id)
      await tab.carryOn()
      expect([tab.lines().toSorted(), tab.outputs(), tab.asked()]).toEqual([lines.toSorted(), [{ paid: 40 }], []])
      const reloaded = await newTab()
      await reloaded.carryOn()
      expect([reloaded.lines(), reloaded.outputs(), reloaded.asked()]).toEqual([lines, [{ paid: 40 }], []])
      expect([paid, model.requests.length]).toEqual([[40], 3])
    })

    test("a manager's approval shows after a reload", async () => {
      const { agent, stored, newTab, id } = await chattedOn()
      await run(agent, approve(id), { thread: stored() })
      const reloaded = await newTab()
      expect([reloaded.lines(), reloaded.outputs()]).toEqual([lines, [{ paid: 40 }]])
    })

    test("an approval that was sent shows in the customer's next answer", async () => {
      const { tab, stored, id } = await chattedOn()
      await send(stored(), approve(id))
      await tab.say('any news?')
      expect(JSON.stringify(tab.messages())).toMatch(/paid\\?":40/)
    })

    test('a tab can repeat an approval that was sent and not yet acted on', async () => {
      const { tab, stored, id, paid } = await chattedOn()
      await send(stored(), approve(id))
      await expect(tab.approve(id, { dollars: 1, currency: 'USD' })).rejects.toThrow('decision')
      await tab.approve(id)
      expect([paid, tab.outputs()]).toEqual([[40], [{ paid: 40 }]])
    })

    test("a sub-agent's request is kept and decided in the same way", async () => {
      const { tab, newTab, model, billingModel, paid } = await visit(protocol, { whilePaused: 'keep' })
      model.enqueueToolCall('billing', { input: 'Go' })
      model.enqueueResponse({ content: 'You are welcome.' }).enqueueResponse({ content: 'Paid.' })
      billingModel.enqueueToolCall('refund', { dollars: 40 }).enqueueResponse({ content: 'It went out.' })
      await tab.say('refund')
      await tab.say('thanks')
      const reloaded = await newTab()
      expect(reloaded.asked()).toHaveLength(1)
      await reloaded.approve(reloaded.asked()[0])
      for (const each of [reloaded, await newTab()]) {
        expect([each.lines().toSorted(), each.outputs()]).toEqual([
          lines.toSorted(),
          expect.arrayContaining(['It went out.']),
        ])
      }
      expect(paid).toEqual([40])
    })
  })

  test("a request in the background is approved from another tab while the customer's turn runs", async () => {
    const { slow, started, release } = slowTool()
    const { tab, newTab, model, paid, view } = await visit(
      protocol,
      { whileBusy: 'wait', whilePaused: 'keep' },
      shop([slow]),
    )
    model.enqueueToolCall('refund', { dollars: 40 }).enqueueToolCall('slow')
    // The model may answer before the turn has met the approval, and is then asked again with the refund's result.
    for (const content of ['One.', 'Two.']) model.enqueueResponse({ content })
    await tab.say('refund')
    const answering = tab.say('and this')
    await started
    const other = await newTab()
    const approving = other.approve(other.asked()[0])
    await eventually(async () => expect((await view()).pending).toEqual([]))
    release()
    await Promise.all([answering, approving])
    for (const each of [tab, other]) {
      expect(JSON.stringify(each.messages())).toMatch(/paid\\?":40/)
      const answers = ['assistant: One.', 'assistant: Two.'].slice(0, model.requests.length - 2)
      expect(each.lines().filter((line) => line.startsWith('assistant'))).toEqual(answers)
    }
    expect([paid, model.requests.at(-1)?.items.at(-1)]).toMatchObject([[40], { output: { paid: 40 } }])
  })

  test('a background tool lets the answer come first, and its outcome follows the approval', async () => {
    const credit = tool({
      name: 'credit',
      parameters: v.object({}),
      approval: true,
      background: true,
      execute: () => 'credited',
    })
    const { tab, model, newTab } = await visit(protocol, {}, shop([credit]))
    model.enqueueToolCall('credit').enqueueResponse({ content: 'I have asked.' }).enqueueResponse({ content: 'Done.' })
    await tab.say('credit')
    expect([tab.ending().status, tab.outputs()]).toEqual(['done', []])
    await tab.approve(tab.asked()[0])
    await tab.carryOn()
    for (const each of [tab, await newTab()]) {
      expect([each.lines(), each.outputs()]).toEqual([
        ['user: credit', 'assistant: I have asked.', 'assistant: Done.'],
        ['credited'],
      ])
    }
  })

  describe('an approval with other arguments', () => {
    test('is refused unless canDecide allows it', async () => {
      const { tab, id, paid } = await withRefund({ canDecide: () => ({ by: 'clerk' }) })
      await expect(tab.approve(id, { dollars: 30, currency: 'USD' })).rejects.toThrow('only as it is')
      expect(paid).toEqual([])
    })

    test('must fit the schema, and then runs as amended', async () => {
      const { tab, newTab, model, id, paid, view } = await withRefund({
        canDecide: () => ({ by: 'manager', amend: true }),
      })
      model.enqueueResponse({ content: 'Paid.' })
      await expect(tab.approve(id, { dollars: 'all' })).rejects.toThrow('decision')
      await tab.approve(id, { dollars: 30, currency: 'USD' })
      expect([paid, tab.outputs(), (await view()).decisions]).toMatchObject([[30], [{ paid: 30 }], [{ by: 'manager' }]])
      for (const each of [tab, await newTab()])
        expect(JSON.stringify(each.messages())).toContain('"editedArgs":{"dollars":30')
    })
  })

  test("under whilePaused 'refuse', an edit is no way to close a request", async () => {
    const { tab, view } = await withRefund({ whilePaused: 'refuse', edits: true, canDecide: undefined })
    await expect(tab.edit('refund', 'changed')).rejects.toThrow('forbidden')
    expect((await view()).pending).toHaveLength(1)
  })

  test.each(['cancel', 'keep', 'refuse'])(
    'an edit of the message whose request waits runs, and is no denial (%s)',
    async (whilePaused) => {
      const { tab, model, view } = await withRefund({ whilePaused, edits: true })
      model.enqueueResponse({ content: 'Edited.' })
      await tab.edit('refund', 'changed')
      expect([tab.lines(), tab.asked()]).toEqual([['user: changed', 'assistant: Edited.'], []])
      expect(await view()).toMatchObject({ pending: [], decisions: [] })
    },
  )

  test('an edited turn and a regenerated one can be joined and stopped by their message', async () => {
    const app = shop([], { plugins: [hangOnCall(2), hangOnCall(3)] })
    const { tab, model, stop, newTab, view } = await visit(protocol, { edits: true, leaseMs: 1500 }, app)
    model.enqueueResponse({ content: 'One.' }).enqueueResponse({ content: 'Two.' })
    await tab.say('a')
    async function joinAndStop(answering: Promise<void>) {
      await eventually(() => expect(tab.lines()).toContain('assistant: HALF A SENT'))
      const reloaded = await newTab()
      const joining = reloaded.join()
      await eventually(() => expect(reloaded.hasResponse()).toBe(true))
      expect(await stop('a')).toEqual({ cancelled: true })
      await Promise.all([answering, joining])
      expect([reloaded.ending().reason, (await view()).reason]).toEqual(['cancelled', 'cancelled'])
      return reloaded.lines()
    }
    const lines = ['user: A', 'assistant: HALF A SENT']
    expect(await joinAndStop(tab.edit('a', 'A'))).toEqual(lines)
    await tab.regenerate()
    expect(await joinAndStop(tab.regenerate())).toEqual(lines)
  })

  test('with no option the last answer is written again, and an earlier one is refused', async () => {
    const { tab, newTab, model } = await visit(protocol)
    for (const content of ['One.', 'Two.', 'Again.']) model.enqueueResponse({ content })
    await tab.say('a')
    await tab.say('b')
    await tab.regenerate()
    const lines = ['user: a', 'assistant: One.', 'user: b', 'assistant: Again.']
    expect(tab.lines()).toEqual(lines)
    await expect(tab.regenerate('a')).rejects.toThrow('edits: true')
    expect((await newTab()).lines()).toEqual(lines)
  })

  describe('with edits', () => {
    async function afterTwoTurns(...later: string[]) {
      const site = await visit(protocol, { edits: true })
      site.model.enqueueResponse({ content: 'One.' }).enqueueToolCall('look_up')
      for (const content of ['Two.', ...later]) site.model.enqueueResponse({ content })
      await site.tab.say('a')
      await site.tab.say('b')
      async function expectLines(...lines: string[]) {
        await site.tab.carryOn()
        expect([site.tab.lines(), (await site.newTab()).lines()]).toEqual([lines, lines])
      }
      return { ...site, expectLines }
    }

    test('regenerate replaces the last answer, again and again, and keeps its calls', async () => {
      const { tab, newTab, model, expectLines } = await afterTwoTurns('Again.', 'Once more.')
      await tab.regenerate()
      await tab.regenerate()
      await expectLines('user: a', 'assistant: One.', 'user: b', 'assistant: Once more.')
      expect([tab.outputs(), (await newTab()).outputs(), model.requests.length]).toEqual([['shipped'], ['shipped'], 5])
    })

    test('regenerating an earlier answer goes back to its question', async () => {
      const { tab, expectLines } = await afterTwoTurns('Again.')
      await tab.regenerate('a')
      await expectLines('user: a', 'assistant: Again.')
    })

    test('an edited message replaces all that followed it, and can be edited back', async () => {
      const { tab, model, expectLines } = await afterTwoTurns('Edited.', 'Next.', 'Back.')
      await tab.edit('a', 'A')
      await expectLines('user: A', 'assistant: Edited.')
      await tab.say('c')
      expect(userTexts(model.requests.at(-1))).toEqual(['A', 'c'])
      await tab.edit('a', 'a')
      await expectLines('user: a', 'assistant: Back.')
    })

    test('regenerate leaves a background call alone that has moved on since the answer', async () => {
      const { agent, stored, tab, newTab, model, billingModel, view } = await visit(protocol, {
        edits: true,
        whilePaused: 'keep',
        historyTurns: 1,
      })
      model.enqueueToolCall('billing', { input: 'Go' })
      model.enqueueResponse({ content: 'Welcome.' }).enqueueResponse({ content: 'Again.' })
      billingModel.enqueueToolCall('refund', { dollars: 1 }).enqueueToolCall('refund', { dollars: 2 })
      await tab.say('refund')
      await tab.say('thanks')
      await run(agent, approve(tab.asked()[0]), { thread: stored() })
      await tab.regenerate()
      const reloaded = await newTab()
      expect([tab.lines().slice(-2), reloaded.lines()]).toEqual(Array(2).fill(['user: thanks', 'assistant: Again.']))
      const { turns, pending } = await view()
      expect([turns.some(({ rewound }) => rewound), reloaded.asked()]).toEqual([false, [pending[0]?.id]])
    })

    test('a regenerate that fails is finished by sending again', async () => {
      const { tab, model, expectLines } = await afterTwoTurns()
      model.enqueueError(new RunnerError('Overloaded.', { kind: 'server', retryable: true }))
      model.enqueueResponse({ content: 'Again.' })
      await expect(tab.regenerate()).rejects.toThrow('runner')
      await expectLines('user: a', 'assistant: One.', 'user: b', 'assistant: Again.')
    })

    test('an edit that is too large for the store hides nothing', async () => {
      const app = shop()
      const thread = () => ({ ...app.stored(), maxEntryBytes: 2000 })
      const { model, tab, newTab } = await visit(protocol, { thread, edits: true }, app)
      model.enqueueResponse({ content: 'One.' })
      await tab.say('a')
      await expect(tab.edit('a', 'é'.repeat(1500))).rejects.toThrow('too_large')
      expect((await newTab()).lines()).toEqual(['user: a', 'assistant: One.'])
    })

    test('an edit that is sent twice runs once', async () => {
      const { tab, model, expectLines } = await afterTwoTurns('Edited.')
      await tab.edit('b', 'B')
      await tab.edit('b', 'B')
      await expectLines('user: a', 'assistant: One.', 'user: B', 'assistant: Edited.')
      expect(model.requests).toHaveLength(4)
    })

    test.each([true, false])('regenerate after a Stop asks again (edits: %s)', async (edits) => {
      const app = shop([], { plugins: [hangOnCall(1)] })
      const { tab, model, stop, newTab } = await visit(protocol, { edits, leaseMs: 3000 }, app)
      model.enqueueResponse({ content: 'Hello.' })
      const answering = tab.say('Hi')
      await eventually(() => expect(tab.lines()).toContain('assistant: HALF A SENT'))
      await Promise.all([stop(), answering])
      await tab.regenerate()
      for (const each of [tab, await newTab()]) expect(each.lines()).toEqual(['user: Hi', 'assistant: Hello.'])
    })
  })
})

test('a useChat message says why its turn was interrupted, live and after a reload', async () => {
  const { tab, newTab, model } = await visit(protocols[0]!)
  model.enqueueError(new RunnerError('Slow down', { kind: 'rate_limit', retryable: true }))
  await expect(tab.say('first')).rejects.toThrow()
  const ending = { status: 'interrupted', reason: 'runner', retryable: true, createdAt: expect.any(Number) }
  expect([tab.ending(), (await newTab()).ending()]).toEqual([ending, ending])
})

test("useChat regenerates the answer to a background call's outcome", async () => {
  const { agent, stored, tab, newTab, model, paid } = await visit(protocols[0]!)
  model.enqueueToolCall('refund', { dollars: 40 })
  for (const content of ['Welcome.', 'Paid.', 'Again.']) model.enqueueResponse({ content })
  await tab.say('refund')
  await tab.say('thanks')
  await run(agent, approve(tab.asked()[0]), { thread: stored() })
  const reloaded = await newTab()
  await reloaded.regenerate()
  const lines = ['user: refund', 'user: thanks', 'assistant: Welcome.', 'assistant: Again.']
  expect([reloaded.lines(), (await newTab()).lines(), paid]).toEqual([lines, lines, [40]])
})

import fc from 'fast-check'
import { approve, readThread, run, RunnerError, send } from 'pawl'
import { guard } from 'pawl/plugins'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { hangOnCall, shop } from '../../http/test/shop.ts'
import { createSite, linesOf, memoryStorage, pass, typist, until } from './page.ts'

beforeEach(
  () => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date'] }),
)
afterEach(() => {
  vi.useRealTimers()
  vi.unstubAllGlobals()
})

function setUp(options = {}, agentOptions = {}, words = 20, tools: any[] = []) {
  const model = typist(words)
  return { ...createSite(options, shop(tools, { runner: model.runner, ...agentOptions })), ...model }
}

/** A tab whose first message is being answered. */
async function inMidAnswer(options = {}, words = 20) {
  const site = setUp(options, {}, words)
  const tab = await site.loadTab()
  void tab.chat.sendMessage({ text: 'a' })
  await until(() => expect(tab.lines()[1]).toContain(' 3'))
  return { ...site, tab }
}

test('an answer streams word by word and never goes back, and another tab shows it too', async () => {
  const { loadTab, expectSettled, answerTo, network } = setUp()
  const onFinish = vi.fn()
  const [tab, other] = [await loadTab({ onFinish, body: { plan: 'pro' } }), await loadTab()]
  void tab.chat.sendMessage({ text: 'a' })
  await until(() => expect(tab.chat.status).toBe('streaming'))
  await expectSettled([tab, other], ['a', answerTo('a')])
  const answers = tab.renders.flatMap((lines) => lines[1] ?? [])
  expect(new Set(answers).size).toBe(21)
  expect(answers).toEqual(answers.toSorted())
  expect([network.posts, onFinish.mock.calls.length]).toMatchObject([[{ detach: true, plan: 'pro' }], 1])
})

test('messages that are sent in mid-answer are each answered once, in order', async () => {
  const { tab, expectSettled, answerTo } = await inMidAnswer()
  for (const text of ['b', 'b', 'c']) void tab.chat.sendMessage({ text })
  await until(() => expect(tab.lines().slice(2)).toEqual(['b', 'b', 'c']), 100)
  await expectSettled(
    [tab],
    ['a', 'b', 'b', 'c'].flatMap((text) => [text, answerTo(text)]),
  )
})

test.each(['its own', 'another'])('Stop in %s tab ends the answer, which is marked as cut short', async (which) => {
  const { tab, loadTab, history, expectSettled, answerTo } = await inMidAnswer({}, 200)
  const other = await loadTab()
  await until(() => expect(other.chat.messages[1]?.metadata.status).toBe('running'))
  void (which === 'another' ? other : tab).chat.stop()
  await until(() => expect(tab.chat.status).toBe('ready'))
  const [, words] = tab.lines()
  expect(words!.length).toBeLessThan(answerTo('a').length / 2)
  await expectSettled([tab, other], ['a', words!])
  const { metadata, parts } = (await history())[1]
  expect([metadata.reason, parts.at(-1).providerMetadata.pawl.cutShort]).toEqual(['cancelled', true])
})

test('a Stop that is pressed before the server has the message still ends its turn', async () => {
  const slowGuard = guard({ input: (text) => new Promise((done) => setTimeout(done, 1000, text)) })
  const { loadTab } = setUp({}, { plugins: [slowGuard] }, 200)
  const tab = await loadTab()
  void tab.chat.sendMessage({ text: 'a' })
  void tab.chat.stop()
  await until(() => expect(tab.chat.messages[1].metadata.reason).toBe('cancelled'))
})

test('a reload in mid-answer shows the words so far, and neither ends the turn nor repeats it', async () => {
  const { tab, cut, loadTab, expectSettled, answerTo, runner } = await inMidAnswer()
  tab.kill()
  cut()
  const reloaded = await loadTab()
  await expectSettled([reloaded], ['a', answerTo('a')])
  const answers = reloaded.renders.flatMap((lines) => lines[1] ?? [])
  expect([answers[0]?.startsWith('Re a: 1 2 3'), new Set(answers).size > 10]).toEqual([true, true])
  expect(answers).toEqual(answers.toSorted())
  expect(runner).toHaveBeenCalledOnce()
})

test('after a cut connection the page says that it is offline, and then catches up', async () => {
  const { tab, cut, network, expectSettled, answerTo, runner } = await inMidAnswer()
  network.isDown = true
  cut()
  await until(() => expect([tab.chat.isOffline, tab.chat.error]).toEqual([true, undefined]))
  network.isDown = false
  await expectSettled([tab], ['a', answerTo('a')])
  expect([tab.chat.isOffline, runner.mock.calls.length]).toEqual([false, 1])
})

test("an answer's words stay on the page while it connects again", async () => {
  const { tab, cut, expectSettled, answerTo } = await inMidAnswer({}, 60)
  const from = tab.renders.length
  for (let cuts = 0; cuts < 2; cuts++) {
    cut()
    await pass(2000)
  }
  await expectSettled([tab], ['a', answerTo('a')])
  const answers = tab.renders.slice(from).map((lines) => lines[1] ?? '')
  expect(answers).toEqual(answers.toSorted())
})

test('a turn is carried on after its deadline', async () => {
  const { loadTab, expectSettled, answerTo } = setUp({ timeLimitMs: 5000 }, { plugins: [hangOnCall(1)] })
  const tab = await loadTab()
  void tab.chat.sendMessage({ text: 'a' })
  await until(() => expect(tab.lines()[1]).toBe('HALF A SENT'))
  await expectSettled([tab], ['a', answerTo('a')])
})

test('a turn that never fits its deadline is given up, and says why', async () => {
  const { loadTab, network } = setUp({ timeLimitMs: 1000 })
  const tab = await loadTab()
  void tab.chat.sendMessage({ text: 'a' })
  await until(() => expect([tab.chat.status, tab.chat.messages[1].metadata.reason]).toEqual(['error', 'no_progress']))
  await pass(5000)
  const { length } = network.posts
  await pass(20_000)
  const reloaded = await loadTab()
  expect([network.posts.length, reloaded.chat.messages[1].metadata.reason]).toEqual([length, 'no_progress'])
})

test('after a kill the page carries on the turn, and the messages behind it', async () => {
  const { agent, stored, loadTab, expectSettled, answerTo } = setUp({}, { plugins: [hangOnCall(1)] })
  let isDead = false
  const append = (at: number, entries: any) => (isDead ? new Promise<never>(() => {}) : stored().append(at, entries))
  void Promise.allSettled([
    run(agent, 'a', { thread: { ...stored(), append }, onEvent: ({ type }) => (isDead ||= type === 'text.delta') }),
  ])
  await until(() => expect(isDead).toBe(true))
  for (const text of ['b', 'c']) await send(stored(), text)
  await expectSettled(
    [await loadTab()],
    ['a', 'b', 'c'].flatMap((text) => [text, answerTo(text)]),
  )
})

test('after a kill a new message is answered behind those whose requests died', async () => {
  const { agent, stored, loadTab, expectSettled, answerTo } = setUp({}, { plugins: [hangOnCall(1)] }, 2)
  let isDead = false
  const unlessDead =
    (method: any) =>
    (...args: unknown[]) =>
      isDead ? new Promise<never>(() => {}) : method(...args)
  const thread = { id: 'dying', read: unlessDead(stored().read), append: unlessDead(stored().append) }
  for (const text of ['a', 'b', 'c']) {
    void Promise.allSettled([run(agent, text, { thread, turnId: text })])
    await pass(200)
  }
  isDead = true
  const tab = await loadTab()
  void tab.chat.sendMessage({ text: 'd' })
  await expectSettled(
    [tab],
    ['a', 'b', 'c', 'd'].flatMap((text) => [text, answerTo(text)]),
  )
})

describe('in a browser that two people share', () => {
  test.each(['is closed', 'stays open'])(
    "one's unsent message is never sent as the other's, if its tab %s",
    async (how) => {
      let user = 'u1'
      const { loadTab, openTab, network, stored, storage, cut } = setUp({ caller: () => user }, {}, 2)
      const tab = await loadTab()
      network.isDown = true
      cut()
      void tab.chat.sendMessage({ text: 'private' })
      await pass(1000)
      if (how === 'is closed') tab.kill()
      ;[user, network.isDown] = ['u2', false]
      vi.resetModules()
      const { useThread } = await import('pawl/react')
      const others = [openTab({}, useThread), openTab({ id: 'other' }, useThread)]
      await pass(20_000)
      expect([await stored().read(), others.flatMap(({ renders }) => renders.flat())]).toEqual([[], []])
      expect(storage.getItem(storage.key(0)!)).not.toContain('"u1"')

      user = 'u1'
      openTab({ id: 'other' }, useThread)
      await until(async () =>
        expect((await readThread(stored())).turns).toMatchObject([{ caller: 'u1', status: 'done' }]),
      )
      expect(storage.length).toBe(0)
    },
  )

  /** A site whose user can be changed, and a way to load its code afresh, as a new tab does. */
  function shared(options = {}) {
    const browser = { user: 'u1' }
    const site = setUp({ caller: () => browser.user, ...options }, {}, 2)
    const freshHook = async () => (vi.resetModules(), (await import('pawl/react')).useThread)
    const isStored = async () => JSON.stringify(await site.stored().read()).includes('private')
    return { ...site, browser, freshHook, isStored }
  }

  test.each(['knew', 'never learnt'])(
    'the next is neither shown nor sends a message whose page %s who wrote it, with or without a connection',
    async (how) => {
      const { openTab, network, browser, freshHook, isStored } = shared()
      network.isDown = how !== 'knew'
      const tab = openTab({}, await freshHook())
      await pass(200)
      network.isDown = true
      void tab.chat.sendMessage({ text: 'private' })
      await pass(1000)
      tab.kill()
      browser.user = 'u2'
      const next = openTab({}, await freshHook())
      await pass(5000)
      network.isDown = false
      await pass(20_000)
      expect([next.renders.flat(), await isStored()]).toEqual([[], false])
    },
  )

  test('a message that waits behind a slow one is not sent as the next user', async () => {
    let fail: ((error: Error) => void) | undefined
    const { loadTab, browser, isStored, storage } = shared()
    const tab = await loadTab()
    tab.show({ fetch: () => new Promise((_, reject) => (fail = reject)) })
    await pass(100)
    for (const text of ['first', 'private']) void tab.chat.sendMessage({ text })
    await pass(100)
    tab.show({})
    browser.user = 'u2'
    fail!(new TypeError('Failed to fetch'))
    await pass(20_000)
    expect([await isStored(), tab.lines(), storage.length]).toEqual([false, [], 2])
  })

  test('a message for a thread that the next user may not open is kept, and not given back to them', async () => {
    const site = shared({
      thread: (request: Request, id: string) => site.browser.user === 'u1' && site.thread(request, id),
    })
    const tab = await site.loadTab()
    site.network.isDown = true
    void tab.chat.sendMessage({ text: 'private' })
    await pass(1000)
    ;[site.browser.user, site.network.isDown] = ['u2', false]
    await pass(20_000)
    expect([tab.chat.refused, tab.lines(), site.storage.length]).toEqual([undefined, [], 1])
  })

  test.each([
    ['the first', 'u2'],
    ['the second', 'u1'],
  ])('what %s writes offline is not sent as the other, who signs in without a reload', async (who, other) => {
    const { openTab, network, browser, freshHook, isStored } = shared()
    const useThread = await freshHook()
    network.isDown = who === 'the first'
    async function visit(work = (_chat: any) => {}) {
      const tab = openTab({}, useThread)
      await pass(200)
      work(tab.chat)
      await pass(1000)
      tab.leave()
      await pass(1000)
    }
    if (who === 'the second') await visit().then(() => ([browser.user, network.isDown] = ['u2', true]))
    await visit((chat) => void chat.sendMessage({ text: 'private' }))
    ;[browser.user, network.isDown] = [other, false]
    const next = openTab({}, useThread)
    await pass(20_000)
    expect([next.renders.flat(), await isStored()]).toEqual([[], false])
  })

  test.each(['on show', 'left'])(
    'a message of an unknown writer, in a chat that is %s, is not sent once its tab has been hidden',
    async (how) => {
      const document = Object.assign(new EventTarget(), { visibilityState: 'visible' })
      vi.stubGlobal('document', document)
      const { openTab, network, browser, freshHook, isStored } = shared()
      network.isDown = true
      const tab = openTab({}, await freshHook())
      await pass(200)
      void tab.chat.sendMessage({ text: 'private' })
      await pass(20_000)
      if (how === 'left') tab.show({ id: 'other' })
      await pass(100)
      for (const state of ['hidden', 'visible']) {
        document.visibilityState = state
        document.dispatchEvent(new Event('visibilitychange'))
      }
      ;[browser.user, network.isDown] = ['u2', false]
      await pass(20_000)
      expect(await isStored()).toBe(false)
      if (how === 'left') return
      expect([tab.chat.refused?.parts, tab.chat.error?.message]).toEqual([
        [{ type: 'text', text: 'private' }],
        expect.stringContaining('Send it again'),
      ])
      void tab.chat.sendMessage({ text: 'private' })
      await until(async () => expect(await isStored()).toBe(true))
    },
  )

  test.each(['a closed tab', 'a change of chat'])('a new chat that is begun offline is sent after %s', async (how) => {
    const { openTab, network, freshHook, isStored, storage } = shared()
    network.isDown = how === 'a change of chat'
    const tab = openTab({ id: 'other' }, await freshHook())
    await pass(200)
    network.isDown = true
    tab.show({ id: 't' })
    await pass(200)
    void tab.chat.sendMessage({ text: 'private' })
    await pass(1000)
    if (how === 'a closed tab') tab.kill()
    else tab.show({})
    network.isDown = false
    if (how === 'a closed tab') openTab({ id: 'other' }, await freshHook())
    await until(async () => expect([await isStored(), storage.length]).toEqual([true, 0]))
  })
})

test('the messages that a server rendered are shown until the history comes', async () => {
  const tab = setUp().openTab({ messages: [{ id: 'm', role: 'user', parts: [{ type: 'text', text: 'rendered' }] }] })
  await until(() => expect(tab.chat.isLoading).toBe(false))
  expect([tab.renders[0], tab.lines()]).toEqual([['rendered'], []])
})

describe('a message that could not be sent', () => {
  async function unsent() {
    const site = setUp()
    const tab = await site.loadTab()
    site.network.isDown = true
    for (const text of ['a', 'b']) void tab.chat.sendMessage({ text })
    await until(() =>
      expect([tab.chat.unsent.length, tab.chat.isOffline, tab.chat.error]).toEqual([2, true, undefined]),
    )
    const lines = ['a', 'b'].flatMap((text) => [text, site.answerTo(text)])
    return { ...site, tab, lines }
  }

  test('is shown after a reload, and sent when the network is back', async () => {
    const { tab, openTab, network, expectSettled, lines, storage } = await unsent()
    tab.kill()
    const reloaded = openTab()
    await until(() => expect(reloaded.lines()).toEqual(['a', 'b']))
    network.isDown = false
    await expectSettled([reloaded], lines)
    expect(storage.length).toBe(0)
  })

  test.each(['a change of chat', 'a closed tab'])('is sent after %s, while another chat is open', async (how) => {
    const { tab, openTab, network, history, lines } = await unsent()
    if (how === 'a closed tab') tab.kill()
    else tab.show({ id: 'other' })
    await pass(100)
    network.isDown = false
    // A new tab shares no module with the one that was closed.
    vi.resetModules()
    const shown = how === 'a closed tab' ? openTab({ id: 'other' }, (await import('pawl/react')).useThread) : tab
    await until(async () => expect(linesOf(await history())).toEqual(lines))
    expect([shown.lines(), await history('other')]).toEqual([[], []])
  })

  test('because the database is away is kept until that is back', async () => {
    const { loadTab, stored, expectSettled, answerTo } = setUp()
    const tab = await loadTab()
    const append = vi.spyOn(stored(), 'append').mockRejectedValue(new Error('The connection was refused.'))
    void tab.chat.sendMessage({ text: 'a' })
    await pass(150_000)
    expect([tab.chat.unsent.length, tab.chat.error]).toEqual([1, undefined])
    append.mockRestore()
    await expectSettled([tab], ['a', answerTo('a')])
  })

  test('is never sent once setMessages has taken it out', async () => {
    const { tab, network, expectSettled, lines } = await unsent()
    tab.chat.setMessages((all: unknown[]) => all.slice(1))
    network.isDown = false
    await expectSettled([tab], lines.slice(2))
  })
})

test('a refused message is an error, leaves the list, and holds up no other', async () => {
  const { loadTab, expectSettled, answerTo, storage } = setUp({ maxBodyBytes: 500 })
  const onError = vi.fn()
  const tab = await loadTab({ onError })
  void tab.chat.sendMessage({ text: 'x'.repeat(500) })
  await until(() => expect(tab.chat).toMatchObject({ status: 'error', error: { statusCode: 413 }, messages: [] }))
  expect([tab.chat.refused.parts[0].text.length, onError.mock.calls.length, storage.length]).toEqual([500, 1, 0])
  void tab.chat.sendMessage({ text: 'a' })
  await expectSettled([tab], ['a', answerTo('a')])
})

test("a blocked message shows with the guard's words until the next is sent", async () => {
  const transformInput = (items: any[]) => (items[0].content === 'card' ? { blocked: 'No cards.' } : items)
  const { loadTab, expectSettled, answerTo } = setUp({}, { plugins: [{ name: 'guard', transformInput }] })
  const tab = await loadTab()
  void tab.chat.sendMessage({ text: 'card' })
  await pass(3000)
  expect([tab.chat.status, tab.lines()]).toEqual(['ready', ['card', 'No cards.']])
  void tab.chat.sendMessage({ text: 'a' })
  await expectSettled([tab], ['a', answerTo('a')])
})

test('a thread that is forbidden is an error, and is not asked for again', async () => {
  const thread = vi.fn(() => undefined)
  const tab = await setUp({ thread }).loadTab()
  const asked = thread.mock.calls.length
  await pass(20_000)
  expect([tab.chat.error.statusCode, tab.chat.isOffline, thread.mock.calls.length]).toEqual([403, false, asked])
})

test('a failed turn is an error in every tab, and sendMessage() carries it on', async () => {
  const { loadTab, runner, expectSettled, answerTo } = setUp()
  runner.mockRejectedValueOnce(new RunnerError('SECRET', { kind: 'auth', retryable: false }))
  const tab = await loadTab()
  void tab.chat.sendMessage({ text: 'a' })
  await pass(3000)
  const other = await loadTab()
  for (const { chat } of [tab, other])
    expect([chat.status, chat.error.message]).toEqual(['error', expect.stringContaining('(runner)')])
  void tab.chat.sendMessage()
  await expectSettled([tab, other], ['a', answerTo('a')])
})

describe('an approval', () => {
  async function asked(options = {}) {
    const site = setUp(options)
    const tab = await site.loadTab()
    void tab.chat.sendMessage({ text: 'refund' })
    await until(() => expect(tab.asked()).toHaveLength(1))
    return { ...site, tab, id: tab.asked()[0] }
  }

  test.each([false, true])('is sent at once, and once (after chatting on: %s)', async (chatsOn) => {
    const { tab, id, paid, expectSettled, answerTo } = await asked()
    const between = chatsOn ? ['thanks', answerTo('thanks')] : []
    if (chatsOn) void tab.chat.sendMessage({ text: 'thanks' })
    await expectSettled([tab], ['refund', ...between])
    for (const _ of [1, 2]) tab.chat.addToolApprovalResponse({ id, approved: true })
    await until(() => expect(tab.asked()).toEqual([]), 100)
    await expectSettled([tab], ['refund', ...between, answerTo('it')])
    expect([paid, tab.parts().find(({ type }) => type === 'tool-refund').output]).toEqual([[40], { paid: 40 }])
    expect(tab.renders.filter((lines) => lines.filter((line) => line.startsWith('Re it')).length > 1)).toEqual([])
  })

  test('that is refused is asked for again', async () => {
    const { tab, id } = await asked({ canDecide: () => false })
    tab.chat.addToolApprovalResponse({ id, approved: true })
    await until(() => expect([tab.chat.error?.statusCode, tab.asked()]).toEqual([403, [id]]))
  })

  test('that a manager has only sent is acted on by the open page', async () => {
    const { tab, id, stored, paid, expectSettled, answerTo } = await asked({ canDecide: undefined })
    await send(stored(), approve(id))
    await expectSettled([tab], ['refund', answerTo('it')])
    expect(paid).toEqual([40])
  })
})

describe('a client tool', () => {
  const where = { name: 'where', description: 'Asks the page.', client: true }

  test('is run once, by the tab that began the turn', async () => {
    const { loadTab, expectSettled, answerTo } = setUp({ canDecide: undefined }, {}, 2, [where])
    const onToolCall = vi.fn(({ toolCall }) =>
      tab.chat.addToolOutput({ tool: 'where', toolCallId: toolCall.toolCallId, output: 'Oran' }),
    )
    const elsewhere = vi.fn()
    const [tab, other] = [await loadTab({ onToolCall }), await loadTab({ onToolCall: elsewhere })]
    void tab.chat.sendMessage({ text: 'look_up' })
    void tab.chat.sendMessage({ text: 'where' })
    await expectSettled([tab, other], ['look_up', answerTo('it'), 'where', answerTo('it')])
    expect([onToolCall.mock.calls.length, elsewhere.mock.calls, other.parts().at(-3).output]).toEqual([1, [], 'Oran'])
  })

  test('of a message that waited through a reload is run by the tab that sent it', async () => {
    vi.stubGlobal('sessionStorage', memoryStorage())
    const { loadTab, openTab } = setUp({}, {}, 20, [where])
    const onToolCall = vi.fn()
    const tab = await loadTab()
    for (const text of ['a', 'where']) void tab.chat.sendMessage({ text })
    await until(() => expect(tab.chat.queued).toHaveLength(1))
    tab.kill()
    openTab({ onToolCall })
    await until(() => expect(onToolCall).toHaveBeenCalledTimes(1))
  })

  test("that follows a background call's outcome is run by the tab whose turn made that call", async () => {
    const { loadTab, model, stored } = createSite({}, shop([where]))
    model.enqueueToolCall('refund', { dollars: 40 }).enqueueResponse({ content: 'Hello.' }).enqueueToolCall('where')
    const [own, other] = [vi.fn(), vi.fn()]
    const [tab] = [await loadTab({ onToolCall: own }), await loadTab({ onToolCall: other })]
    for (const text of ['Refund me', 'Thanks']) void tab.chat.sendMessage({ text })
    await until(() => expect(tab.lines()).toContain('Hello.'))
    await send(stored(), approve(tab.asked()[0]))
    await pass(10_000)
    expect([own.mock.calls.length, other.mock.calls.length]).toEqual([1, 0])
  })

  test('that waits is not run by another tab, nor again after a reload, and a new message cancels it', async () => {
    vi.stubGlobal('sessionStorage', memoryStorage())
    const { loadTab, expectSettled, answerTo } = setUp({}, {}, 2, [where])
    const onToolCall = vi.fn()
    const tab = await loadTab({ onToolCall })
    void tab.chat.sendMessage({ text: 'where' })
    await until(() => expect(onToolCall).toHaveBeenCalled())
    tab.kill()
    const reloaded = await loadTab({ onToolCall })
    vi.stubGlobal('sessionStorage', memoryStorage())
    await loadTab({ onToolCall })
    void reloaded.chat.sendMessage({ text: 'a' })
    await expectSettled([reloaded], ['where', 'a', answerTo('a')])
    expect([onToolCall.mock.calls.length, reloaded.parts()[2].resultProviderMetadata.pawl.code]).toEqual([
      1,
      'cancelled',
    ])
  })
})

test('data parts reach onData and stay in the message, and a rate limit refuses a message with its own words', async () => {
  const onMessage = ({ isFirst, write }: any) =>
    isFirst ? write({ name: 'title', id: 't', data: 'Hi' }) : new Response('Slow down.', { status: 429 })
  const { loadTab, expectSettled, answerTo } = setUp({ onMessage }, {}, 2)
  const onData = vi.fn()
  const tab = await loadTab({ onData })
  void tab.chat.sendMessage({ text: 'a', metadata: { model: 'fast' } })
  await expectSettled([tab], ['a', answerTo('a')])
  const part = { type: 'data-title', id: 't', data: 'Hi' }
  expect([onData.mock.calls, tab.parts()[1], tab.chat.messages[0].metadata.model]).toEqual([[[part]], part, 'fast'])
  void tab.chat.sendMessage({ text: 'b' })
  await until(() => expect([tab.chat.error?.message, tab.lines().length]).toEqual(['Slow down.', 2]))
})

test('an edit and a regenerated answer replace what they should, in every tab', async () => {
  const { loadTab, expectSettled, answerTo, stored } = setUp({ edits: true }, {}, 2)
  const tabs = [await loadTab(), await loadTab()] as const
  const [tab] = tabs
  for (const text of ['a', 'b', 'c']) void tab.chat.sendMessage({ text })
  await expectSettled(
    [tab],
    ['a', 'b', 'c'].flatMap((text) => [text, answerTo(text)]),
  )
  void tab.chat.sendMessage({ text: 'B', messageId: tab.chat.messages[2].id })
  const lines = ['a', 'B'].flatMap((text) => [text, answerTo(text)])
  await until(() => expect(tab.lines().slice(0, 3)).toEqual(lines.slice(0, 3)), 100)
  await expectSettled([...tabs], lines)
  const { id } = tab.chat.messages[3]
  void tab.chat.regenerate()
  await until(() => expect(tabs[1].chat.messages[3].id).not.toBe(id))
  await expectSettled([...tabs], lines)
  expect((await readThread(stored())).turns).toHaveLength(5)
})

test('older pages are loaded on request, and stay through a reconnection', async () => {
  const { agent, stored, loadTab, cut, answerTo } = setUp({ historyTurns: 2 }, {}, 0)
  const texts = ['a', 'b', 'c', 'd', 'e']
  for (const text of texts) await Promise.all([run(agent, text, { thread: stored() }), pass(200)])
  const tab = await loadTab()
  const lines = texts.flatMap((text) => [text, answerTo(text)])
  for (const from of [6, 2]) {
    await until(() => expect([tab.lines(), tab.chat.hasOlder]).toEqual([lines.slice(from), true]))
    await Promise.all([tab.chat.loadOlder(), tab.chat.loadOlder()])
  }
  cut()
  await pass(3000)
  expect([tab.lines(), tab.chat.hasOlder]).toEqual([lines, false])
})

test('a hidden tab holds no connection, and catches up when it is shown', async () => {
  const document = Object.assign(new EventTarget(), { visibilityState: 'hidden' })
  vi.stubGlobal('document', document)
  const { agent, stored, loadTab, network, expectSettled, answerTo } = setUp()
  const tab = await loadTab()
  await Promise.all([run(agent, 'a', { thread: stored() }), pass(5000)])
  expect([network.connections.size, tab.lines()]).toEqual([0, []])
  document.visibilityState = 'visible'
  document.dispatchEvent(new Event('visibilitychange'))
  await expectSettled([tab], ['a', answerTo('a')])
  tab.kill()
  await until(() => expect(network.connections.size).toBe(0))
})

test('whatever two tabs and the network do, nothing is lost or shown twice, and both end as a reload would', async () => {
  const kinds = ['say', 'say', 'say', 'refund', 'approve', 'stop', 'regenerate', 'cut', 'offline', 'online', 'reload']
  const step = fc.record({ kind: fc.constantFrom(...kinds), at: fc.nat(1), waitMs: fc.constantFrom(0, 40, 200, 1000) })

  async function check(steps: { kind: string; at: number; waitMs: number }[], whileBusy: string) {
    const { loadTab, openTab, network, cut, history, expectSettled, paid } = setUp({ whileBusy }, {}, 4)
    const tabs = [await loadTab(), await loadTab()]
    const everyTab = [...tabs]
    const said: string[] = []
    for (const [index, { kind, at, waitMs }] of steps.entries()) {
      const tab = tabs[at]!
      const [id] = tab.asked()
      if (kind === 'say' || kind === 'refund') {
        said.push(`m${index}`)
        void tab.chat.sendMessage({ id: `m${index}`, parts: [{ type: 'text', text: kind }] })
      }
      if (kind === 'approve' && id) tab.chat.addToolApprovalResponse({ id, approved: true })
      if (kind === 'stop') void tab.chat.stop()
      if (kind === 'regenerate' && tab.chat.messages.length > 0) void tab.chat.regenerate()
      if (kind === 'offline' || kind === 'online') network.isDown = kind === 'offline'
      if (kind === 'cut' || kind === 'offline') cut()
      await pass(waitMs + 20)
      if (kind !== 'reload') continue
      tab.kill()
      everyTab.push((tabs[at] = openTab()))
      await until(() => expect(tabs[at]!.chat).toBeDefined())
    }
    network.isDown = false
    await pass(12_000)
    // A regenerate that came too late, say, is refused, which is no fault.
    for (const tab of tabs) tab.chat.clearError()
    const messages = await history()
    await expectSettled(tabs, linesOf(messages))
    expect(messages.flatMap(({ role, id }: any) => (role === 'user' ? id : [])).toSorted()).toEqual(said.toSorted())
    expect(paid.length).toBeLessThanOrEqual(steps.filter(({ kind }) => kind === 'approve').length)
    for (const tab of everyTab) expect(tab.repeatedIds).toEqual([])
    for (const tab of tabs) tab.kill()
  }

  const steps = fc.array(step, { minLength: 4, maxLength: 12, size: 'max' })
  const property = fc.asyncProperty(steps, fc.constantFrom('wait', 'steer'), check)
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.RUNS ?? 20) })
})

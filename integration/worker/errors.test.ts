import { approve, run } from 'pawl'
import { expect, test } from 'vitest'
import { supportAgent } from '../../examples/refund/agent.ts'
import { eventually, textOf, useBrowser } from '../support/browser.ts'
import { startSite } from './site.ts'

useBrowser()
const refund = 'Refund $40 for order A-17'
const never = () => new Promise<never>(() => {})

test('a message that is too long and a model that fails are explained, until that is no longer true', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  // The first is refused by the page. The second is short, but takes too many bytes for the server.
  for (const text of ['x'.repeat(3_000_000), '\u0001'.repeat(3999)]) {
    await chat.say(text)
    await textOf(chat.notice).toBe('That message is too long. Shorten it, and send it again.')
    expect((await chat.box.inputValue()) === text).toBe(true)
    await chat.box.fill('Shorter')
    await textOf(chat.notice).toBe('')
  }

  site.model.failing = 'answer'
  await chat.say('Thanks')
  await textOf(chat.notice).toMatch(/^The assistant could not finish its answer\. Press Carry on/)
  site.model.failing = undefined
  await chat.button('Carry on').click()
  await textOf(chat.log).toBe('Thanks You are welcome.')
  await textOf(chat.notice).toBe('')
})

test('a database that takes no writes is explained on both pages, and what was sent arrives afterwards', async () => {
  const site = await startSite()
  await site.ask('customer-2', refund)
  const [chat, manager] = [await site.openChat(), await site.openManager()]
  await site.sql("CREATE TRIGGER outage BEFORE INSERT ON pawl_entries BEGIN SELECT RAISE(ABORT, 'down'); END")
  await chat.say('Thanks')
  await manager.button('Approve').click()
  await textOf(chat.notice).toContain('Keep this page open')
  await textOf(manager.cards).toContain('We cannot reach our records')

  await site.sql('DROP TRIGGER outage')
  await textOf(chat.log).toBe('Thanks You are welcome.')
  await textOf(chat.notice).toBe('')
  await textOf(manager.cards).toMatch(/Paid .* Inspect$/)
  expect(await site.payments()).toEqual(['A-17 40'])

  await site.sql('ALTER TABLE pawl_threads RENAME pending_at TO away')
  await textOf(manager.notice).toContain('We cannot reach our records')
  await site.sql('ALTER TABLE pawl_threads RENAME away TO pending_at')
  await textOf(manager.notice).toBe('')
})

test('a refund stays paid when billing then fails, and the customer is not invited to ask again', async () => {
  const site = await startSite()
  await site.ask('customer-1', refund)
  site.model.failing = 'report'
  await (await site.openManager()).button('Approve').click()
  const chat = await site.openChat('t')
  await textOf(chat.answers).toBe('Billing did not report back. Check the refund before you ask again.')
  await textOf(chat.badges).toBe('Paid')
})

test('a turn that never gets any further is explained, and a new message is answered', async () => {
  const site = await startSite()
  const options = { thread: await site.thread(), context: { pay: never } }
  const runBriefly = () => run(supportAgent(never), 'Hello', { ...options, turnId: 'm', deadline: Date.now() + 1000 })
  await eventually(() => runBriefly().catch(({ code }) => code)).toBe('no_progress')

  const chat = await site.openChat('t')
  await textOf(chat.notice).toMatch(/gave up on this answer\. Send a new message/)
  await chat.say('Thanks')
  await textOf(chat.answers).toBe('You are welcome.')
  await textOf(chat.notice).toBe('')
})

test('a payment that was cut off reads as unconfirmed, never as cancelled, and is not made again', async () => {
  const site = await startSite({ MODEL: '' })
  await site.ask('customer-1', refund)
  const [{ pending }] = await site.threads()
  const cut = new AbortController()
  const context = { pay: () => (cut.abort(), never()) }
  const options = { thread: await site.thread(), contextFor: () => context, signal: cut.signal }
  await expect(run(supportAgent(), approve(pending[0].id), options)).rejects.toMatchObject({ code: 'aborted' })

  const chat = await site.openChat('t')
  await textOf(chat.badges).toBe('In progress')
  await chat.say('Thanks')
  await textOf(chat.answers).toContain('You are welcome.')
  await textOf(chat.cards).toBe('Refund $40.00 Unconfirmed Order A-17 It may have been paid. Please do not ask again.')
  expect(await site.payments()).toEqual([])
})

import { expect, test } from 'vitest'
import { eventually, openBeside, readText, textOf, useBrowser } from '../support/browser.ts'
import { chatPartsOf, startSite } from './site.ts'

useBrowser()
const refund = 'Refund $40 for order A-17'

test('both pages catch up after the connection is cut in mid-turn, and their errors go', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  const billing = site.model.hold('refund')
  await chat.say(refund)
  await billing.reached
  await chat.button('Stop').waitFor()
  site.network.cut()
  await textOf(chat.notice).toMatch(/^The connection is lost\. Keep this page open/)
  expect(await chat.button('Stop').count()).toBe(0)
  billing.release()
  site.network.restore()
  await textOf(chat.badges).toBe('Needs approval')
  await textOf(chat.notice).toBe('')

  const manager = await site.openManager()
  const report = site.model.hold('report')
  await manager.button('Approve').click()
  await report.reached
  site.network.cut()
  for (const { notice } of [chat, manager]) await textOf(notice).toContain('The connection is lost.')
  report.release()
  site.network.restore()
  for (const { cards, notice } of [chat, manager]) {
    await textOf(cards).toMatch(/Paid Order A-17 Receipt R-/)
    await textOf(notice).toBe('')
  }
  await textOf(chat.answers).toMatch(/^The refund is paid\. Receipt: R-\w+\.$/)
  expect(await site.payments()).toEqual(['A-17 40'])
})

test('a message whose reply is lost makes one request, however often it is sent again', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  await chat.button(refund).waitFor()
  site.network.loseReplies()
  await chat.say(refund)
  await eventually(site.threads).toMatchObject([{ status: 'paused' }])
  site.network.cut()
  await textOf(chat.notice).toContain('The connection is lost.')
  await textOf(chat.asked).toBe(refund)

  site.network.restore()
  await chat.page.reload()
  await textOf(chat.badges).toBe('Needs approval')
  await textOf(chat.notice).toBe('')
  await textOf(chat.asked).toBe(refund)
  expect((await site.threads())[0].pending).toHaveLength(1)
})

test('messages and decisions made with no connection arrive, once and in order, when it is back', async () => {
  const site = await startSite()
  await site.ask('customer-2', refund)
  const [chat, manager] = [await site.openChat(), await site.openManager()]
  await manager.button('Approve').waitFor()
  site.network.cut()
  for (const text of ['Hello', 'Thanks', 'Bye']) await chat.say(text)
  await manager.button('Approve').click()
  await textOf(manager.badges).toBe('Sending…')
  site.network.restore()
  await textOf(chat.log).toMatch(/^Hello Tell me.* Thanks You are welcome\. Bye Tell me[^|]*$/)
  await textOf(manager.badges).toBe('Paid')
  expect(await site.payments()).toEqual(['A-17 40'])
})

test('after a crash the page carries on, and a paid refund stays paid', async () => {
  const site = await startSite()
  await site.ask('customer-1', refund)
  const [chat, manager] = [await site.openChat('t'), await site.openManager()]
  const report = site.model.hold('report')
  await manager.button('Approve').click()
  await report.reached
  // The second try is held too, so that the wait is seen however long the restart takes.
  const secondReport = site.model.hold('report')
  await site.crash()
  await textOf(manager.badges).toBe('Paid')
  await manager.page.close()
  await textOf(chat.notice).toBe('Working…')
  await chat.say('Thanks')
  secondReport.release()
  await textOf(chat.answers).toMatch(/The refund is paid/)
  await textOf(chat.answers).toMatch(/You are welcome/)
  await textOf(chat.notice).toBe('')
  await textOf(chat.badges).toBe('Paid')
  expect(await site.payments()).toEqual(['A-17 40'])
})

test('a crashed turn is finished by a page that is opened later or, with no page, by the cron trigger', async () => {
  const site = await startSite()
  for (const customer of ['customer-1', 'customer-2']) {
    const billing = site.model.hold('refund')
    void site.ask(customer, refund).catch(() => 'The crash cuts this request off.')
    await billing.reached
  }
  await site.crash()
  const chat = await site.openChat('t')
  await textOf(chat.badges).toBe('Needs approval')
  await chat.page.close()

  const statuses = async () => (await site.threads()).map(({ labels, status }) => `${labels.customer} ${status}`).sort()
  await eventually(statuses).toEqual(['customer-1 paused', 'customer-2 interrupted'])
  await site.cron()
  expect(await statuses()).toEqual(['customer-1 paused', 'customer-2 paused'])
})

test('the cron trigger answers a message that waited behind a crashed turn, and keeps its refund open', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  const billing = site.model.hold('refund')
  await chat.say(refund)
  await billing.reached
  await chat.say('Thanks')
  await chat.page.locator('.user:not(.unsent)', { hasText: 'Thanks' }).waitFor()
  await chat.page.close()
  await site.crash()
  await eventually(() => site.cron().then(site.threads)).toMatchObject([{ status: 'done' }])
  expect((await site.threads())[0].pending).toHaveLength(1)
})

test('an answer goes on through a reload and a cut connection, with no word lost or shown twice', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  site.model.isEndless = true
  await chat.say('Thanks')
  async function expectMoreThan(count) {
    const numbers = async () => (await readText(chat.answers)).match(/\d+/g)?.map(Number) ?? []
    await eventually(async () => (await numbers()).length).toBeGreaterThan(count)
    const shown = await numbers()
    expect(shown).toEqual(shown.map((_, index) => index + 1))
    return shown.length
  }
  let count = await expectMoreThan(2)
  await chat.page.reload()
  count = await expectMoreThan(count + 2)
  site.network.cut()
  await textOf(chat.notice).toContain('The connection is lost.')
  site.network.restore()
  await expectMoreThan(count + 10)
  site.model.isEndless = false
  await textOf(chat.answers).toMatch(/^You are [\d ]+welcome\.$/)
  await expectMoreThan(count)
  const live = await readText(chat.log)
  await chat.page.reload()
  await textOf(chat.log).toBe(live)
})

test('three quick messages before a crash are said to wait, and are all answered with no cron trigger', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  site.model.hold('answer')
  for (const text of ['Thanks', 'Thank you', 'Many thanks']) await chat.say(text)
  await textOf(chat.log).toBe('Thanks You are Thank you Waiting for its turn Many thanks Waiting for its turn')
  const address = chat.page.url()
  await chat.page.goto('about:blank')
  await site.crash()
  await chat.page.goto(address)
  await textOf(chat.log).toContain('Many thanks Waiting for its turn')
  await textOf(chat.log).toBe('Thanks You are welcome. Thank you You are welcome. Many thanks You are welcome.')
})

test('a message with no connection is sent later, even after New chat and a closed tab', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  await chat.button(refund).waitFor()
  site.network.cut()
  await chat.say('Thanks')
  await chat.page.getByRole('link', { name: 'New chat' }).click()
  await textOf(chat.log).toBe('')
  await chat.say('Thank you')
  await chat.page.close()

  site.network.restore()
  const later = chatPartsOf(await openBeside(chat.page, site.network.url))
  await later.page.getByRole('link', { name: 'Thank you' }).waitFor()
  await later.page.getByRole('link', { name: 'Thanks' }).click()
  await textOf(later.log).toBe('Thanks You are welcome.')
})

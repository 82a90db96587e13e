import { setTimeout } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { eventually, openBeside, readText, textOf, useBrowser } from '../support/browser.ts'
import { chatPartsOf, startSite } from './site.ts'

useBrowser()
const refund = 'Refund $40 for order A-17'

test('a customer chats on while a refund waits, sees its outcome arrive, and finds the chat again', async () => {
  const site = await startSite({ MODEL: '' })
  const chat = await site.openChat()
  await chat.say('Refund $15.50 for order B-2')
  await textOf(chat.cards).toMatch(/^Refund \$15\.50 Needs approval Order B-2/)
  await chat.say('How long will it take?')
  await textOf(chat.answers).toMatch(/^Your refund is waiting for a manager\..* here\.$/)
  await textOf(chat.badges).toBe('Needs approval')
  expect(await chat.button('Approve').count()).toBe(0)

  await (await site.openManager()).button('Approve').click()
  await textOf(chat.cards).toMatch(/^Refund \$15\.50 Paid Order B-2 Receipt R-\w+$/)
  await textOf(chat.answers).toMatch(/^Your refund is waiting[^|]*\| The refund is paid\. Receipt: R-\w+\.$/)
  // The page has the answer once, and has it in the log, which is a live region.
  for (const place of [chat.page, chat.log]) {
    expect(await place.getByText('The refund is paid').count()).toBe(1)
  }
  expect(await site.payments()).toEqual(['B-2 15.5'])

  await site.ask('customer-2', 'A chat of someone else')
  await chat.page.getByRole('link', { name: 'New chat' }).click()
  await chat.button(refund).waitFor()
  await chat.say('Hello')
  await textOf(chat.page.locator('nav li span')).toBe('Hello | Refund $15.50 for order B-2')
  await chat.page.getByRole('link', { name: 'order B-2' }).click()
  await textOf(chat.badges).toBe('Paid')
})

test('an answer streams above a message that waits for its turn, and survives a reload', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  const answer = site.model.hold('answer')
  await chat.say('Thanks')
  await textOf(chat.answers).toBe('You are ')
  await chat.say(refund)
  await chat.page.locator('.user:not(.unsent)', { hasText: refund }).waitFor()
  await textOf(chat.log).toBe(`Thanks You are ${refund} Waiting for its turn`)
  await chat.page.reload()
  answer.release()
  await textOf(chat.log).toContain(`Thanks You are welcome. ${refund} Refund $40.00 Needs approval`)
})

test('Stop ends an answer at its word in both tabs, for good, and the mark stays', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  site.model.isEndless = true
  await chat.say('Thanks')
  const other = chatPartsOf(await openBeside(chat.page))
  for (const { answers } of [chat, other]) await textOf(answers).toMatch(/^You are 1 2 3 /)
  await other.button('Stop').click()
  await textOf(other.log).toMatch(/^Thanks You are [\d ]+Stopped\.$/)
  const stopped = await readText(other.log)
  const numbers = stopped.match(/\d+/g).map(Number)
  expect(numbers).toEqual(numbers.map((_, index) => index + 1))
  await site.cron()
  expect(await site.threads()).toMatchObject([{ status: 'stopped', reason: 'cancelled' }])

  site.model.isEndless = false
  await chat.say('Thanks')
  for (const { log } of [chat, other]) await textOf(log).toBe(`${stopped} Thanks You are welcome.`)
  await chat.page.reload()
  await textOf(chat.log).toBe(`${stopped} Thanks You are welcome.`)
})

test('the same message twice in mid-answer gets two answers', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  const answer = site.model.hold('answer')
  await chat.say('Thanks')
  await answer.reached
  await chat.say('Thanks')
  answer.release()
  await textOf(chat.log).toBe('Thanks You are welcome. Thanks You are welcome.')
})

test('a refund that is asked for again has one card, and "Never mind" withdraws it', async () => {
  const site = await startSite({ MODEL: '' })
  const chat = await site.openChat()
  await chat.say(refund)
  await chat.say(refund)
  await textOf(chat.answers).toMatch(/^That refund is waiting .* here\.$/)
  await textOf(chat.badges).toBe('Needs approval')
  await chat.say('Never mind')
  await textOf(chat.answers.last()).toContain('I have withdrawn that request.')
  await textOf(chat.cards).toBe('Refund $40.00 Cancelled Order A-17 Nothing was paid.')
  expect([(await site.threads())[0].pending, await site.payments()]).toEqual([[], []])
})

test("a chat's address that is too long opens a new chat, and another customer's says that it is not theirs", async () => {
  const site = await startSite()
  await site.ask('customer-2', 'Thanks')
  const chat = await site.openChat('x'.repeat(300))
  await chat.say('Thanks')
  await textOf(chat.answers).toBe('You are welcome.')
  await textOf((await site.openChat('customer-2')).notice).toBe('This chat is not yours. Start a new one.')
})

test('Stop in a later answer leaves a waiting refund open, and keeps the focus in the page', async () => {
  const site = await startSite()
  await site.ask('customer-1', refund)
  const chat = await site.openChat('t')
  site.model.hold('answer')
  await chat.say('Thanks')
  await textOf(chat.answers).toBe('You are ')
  await chat.button('Stop').click()
  await textOf(chat.log).toMatch(/Thanks You are Stopped\.$/)
  expect(await chat.page.locator(':focus').getAttribute('aria-label')).toBe('Message')
  await textOf(chat.badges).toBe('Needs approval')

  await (await site.openManager()).button('Approve').click()
  await textOf(chat.answers.last()).toMatch(/^The refund is paid/)
  await textOf(chat.notice).toBe('')
})

test('a Stop while a paid refund is being reported leaves it paid, and the chat keeps its title', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  await chat.say(refund)
  await textOf(chat.badges).toBe('Needs approval')
  await chat.say('Thanks')
  await textOf(chat.answers).toBe('You are welcome.')
  const report = site.model.hold('report')
  await (await site.openManager()).button('Approve').click()
  await textOf(chat.badges).toBe('Paid')
  await chat.button('Stop').click()
  await textOf(chat.log).toContain('Stopped.')
  report.release()
  await textOf(chat.badges).toBe('Paid')
  expect(await site.threads()).toMatchObject([{ labels: { title: refund } }])
})

test('a model call that takes over 30 seconds is waited for, and is not made again', async () => {
  const site = await startSite()
  const chat = await site.openChat()
  const answer = site.model.hold('answer')
  await chat.say('Thanks')
  await answer.reached
  await setTimeout(31_000)
  // A second call would not be held, and would have finished the answer.
  await textOf(chat.answers).toBe('You are ')
  answer.release()
  await textOf(chat.answers).toBe('You are welcome.')
})

test('a refund whose payment fails reads as failed, and its error stays on the server', async () => {
  const site = await startSite({ MODEL: '' })
  await site.sql('CREATE TABLE refunds (only_column)')
  await site.ask('customer-1', refund)
  await (await site.openManager()).button('Approve').click()
  const chat = await site.openChat('t')
  await textOf(chat.answers).toBe('The refund did not go ahead. Please ask again later.')
  await textOf(chat.cards).toBe('Refund $40.00 Failed Order A-17')
})

test('spaces are not sent, sending scrolls to the end, and an unclear amount is asked about', async () => {
  const site = await startSite()
  const chat = await site.openChat('', { viewport: { width: 320, height: 360 } })
  await chat.say('   ')
  await chat.say('Refund $40,50 for order A-17')
  await chat.say('Refund -$5 for order A-17')
  await textOf(chat.answers).toMatch(/^Which amount.*\| Which amount.*A-17"\.$/)
  expect([await chat.asked.count(), await chat.cards.count()]).toEqual([2, 0])

  await chat.page.evaluate(() => new Promise((resolve) => ((onscrollend = resolve), scrollTo(0, 0))))
  await chat.say('Thanks')
  await textOf(chat.answers.last()).toBe('You are welcome.')
  const topOf = async (locator) => (await locator.boundingBox()).y
  const isInView = async () => (await topOf(chat.answers.last())) < (await topOf(chat.page.locator('footer')))
  await eventually(isInView).toBe(true)
  // This is what a phone's keyboard does.
  await chat.page.setViewportSize({ width: 320, height: 260 })
  await eventually(isInView).toBe(true)
})

test('HTML from a customer, a manager and the model shows as text on both pages', async () => {
  const site = await startSite()
  const html = '<img src=x onerror="alert()"><i>italic</i>'
  const [chat, manager] = [await site.openChat('', { bypassCSP: true }), await site.openManager({ bypassCSP: true })]
  await chat.say(`${html} ${refund}`)
  await manager.page.getByLabel('Reason').fill(html)
  await manager.button('Deny').click()
  for (const place of [chat.asked, chat.cards, chat.answers, manager.cards]) await textOf(place).toContain(html)
  for (const { page } of [chat, manager]) expect(await page.locator('img, i').count()).toBe(0)
  await manager.page.getByRole('link', { name: 'Inspect' }).click()
  await textOf(manager.page.locator('summary').first()).toContain(html)
  await textOf(chat.page.locator('nav')).toContain(html)
  expect(await manager.page.locator('img').count()).toBe(0)
})

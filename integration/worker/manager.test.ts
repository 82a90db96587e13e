import { expect, test } from 'vitest'
import { textOf, useBrowser } from '../support/browser.ts'
import { startSite } from './site.ts'

useBrowser()
const refund = 'Refund $40 for order A-17'

test('two tabs that approve at once both show the receipt, and it is paid once', async () => {
  const site = await startSite()
  await site.ask('customer-1', refund)
  const tabs = [await site.openManager(), await site.openManager()]
  for (const { button } of tabs) await button('Approve').waitFor()
  // With no connection, neither tab can learn of the other's decision before it has made its own.
  site.network.cut()
  for (const { button } of tabs) await button('Approve').click()
  const replies = tabs.map(({ page }) => page.waitForResponse((reply) => reply.request().method() === 'PUT'))
  // The turn is held open, so that the second decision arrives while the first still runs.
  const report = site.model.hold('report')
  site.network.restore()
  expect((await Promise.all(replies)).map((reply) => reply.status())).toEqual([200, 200])
  report.release()
  for (const { cards, notice } of tabs) {
    await textOf(cards).toMatch(/^Refund \$40\.00 Paid Order A-17 Receipt R-\w+ Asked by customer-1 · Inspect$/)
    await textOf(notice).toBe('')
  }
  expect(await site.payments()).toEqual(['A-17 40'])
})

test('a tab stops offering a decision that was made elsewhere, and a contrary one is told that it lost', async () => {
  const site = await startSite()
  await site.ask('customer-1', refund)
  const [first, idle, late] = [await site.openManager(), await site.openManager(), await site.openManager()]
  for (const { button } of [idle, late]) await button('Approve').waitFor()
  await late.page.route('**/manager/waiting*', (route) => route.abort())
  await textOf(late.notice).toContain('The connection is lost.')

  await first.button('Approve').click()
  await textOf(first.badges).toBe('Paid')
  await textOf(idle.badges).toBe('Paid')
  expect(await idle.page.getByRole('main').getByRole('button').count()).toBe(0)

  await late.button('Deny').click()
  await late.page.unrouteAll()
  await textOf(late.cards).toMatch(/Paid .* had already been decided or withdrawn, so your decision was not used\.$/)
})

test('a typed reason outlives renders, Enter denies, both cards show why, and the focus stays', async () => {
  const site = await startSite()
  await site.ask('customer-1', refund)
  const manager = await site.openManager()
  await manager.page.getByLabel('Reason').pressSequentially('Past the ')
  await site.ask('customer-2', 'Refund $5 for order B-2')
  await textOf(manager.badges).toBe('Needs approval | Needs approval')
  await manager.page.keyboard.type('return window')
  await manager.page.keyboard.press('Enter')

  const denied = 'Refund $40.00 Denied Order A-17 Reason: Past the return window'
  await textOf(manager.cards.first()).toContain(denied)
  await textOf(manager.page.locator(':focus')).toContain(denied)
  await textOf((await site.openChat('t')).cards).toBe(denied)
  expect(await site.payments()).toEqual([])
})

test('a manager corrects an amount, and the inspector has the agents, calls, decision and tokens', async () => {
  const site = await startSite()
  await site.ask('customer-1', refund)
  await site.ask('customer-1', 'Thanks')
  const { page, cards } = await site.openManager()
  for (const unclear of ['30,50', '-5', '0', '', '1.234']) {
    await page.getByLabel('Amount').fill(unclear)
    expect(await cards.innerText()).not.toContain('Write an amount')
    await page.keyboard.press('Enter')
    await textOf(cards).toMatch(/Needs approval.*Write an amount above zero/)
  }
  await page.getByLabel('Amount').fill(' $30.5 ')
  await page.keyboard.press('Enter')
  const paid = /^Refund \$30\.50 Paid Order A-17 Corrected from \$40\.00 Receipt/
  await textOf(cards).toMatch(paid)
  await textOf((await site.openChat('t')).cards).toMatch(paid)
  expect(await site.payments()).toEqual(['A-17 30.5'])

  await page.getByRole('link', { name: 'Inspect' }).click()
  await textOf(page.locator('.name b')).toBe(
    'User | support | billing | billing | refund | Approved | billing | User | support | billing | support',
  )
  await textOf(page.locator('.figures')).toContain('500 in · 50 out')
  await page.locator('summary', { hasText: 'Approved' }).click()
  await textOf(page.locator('details[open]')).toMatch(/Decided by manager-1 Changed to .*"dollars": 30\.5/)
})

test('an amount above the one that was asked is paid only once it is confirmed', async () => {
  const site = await startSite()
  await site.ask('customer-1', refund)
  const { page, button, badges } = await site.openManager()
  await page.getByLabel('Amount').fill('4050')
  for (let presses = 0; presses < 2; presses++) await page.keyboard.press('Enter')
  await textOf(page.getByRole('alert')).toBe('That is more than the $40.00 that the customer asked for. Pay $4,050.00')
  await page.getByLabel('Amount').fill('40.50')
  await textOf(page.getByRole('alert')).toBe('')
  await page.keyboard.press('Enter')
  await button('Pay $40.50').click()
  await textOf(badges).toBe('Paid')
  expect(await site.payments()).toEqual(['A-17 40.5'])
})

test('of two managers who deny at once, the one whose reason was not used is told', async () => {
  const site = await startSite()
  await site.ask('customer-1', refund)
  const [first, second] = [await site.openManager(), await site.openManager({}, 'manager-2')]
  await second.page.getByLabel('Reason').fill('No receipt')
  await second.page.route('**/manager/waiting*', (route) => route.abort())
  await first.page.getByLabel('Reason').fill('Too late')
  await first.button('Deny').click()
  await textOf(first.cards).toMatch(/Reason: Too late Asked by customer-1 · Inspect$/)
  await second.button('Deny').click()
  await textOf(second.cards).toMatch(
    /Reason: Too late .* manager-1 had already denied this refund, so your reason was not used\.$/,
  )
})

test('every waiting refund can be reached, the first within four Tabs, and the focus never hides', async () => {
  const site = await startSite()
  await site.ask('customer-0', refund)
  await Promise.all(Array.from({ length: 50 }, (_, index) => site.ask(`customer-${index + 1}`, refund)))
  const { page, cards, button } = await site.openManager()
  await textOf(page.getByRole('main').getByRole('heading').first()).toBe('51 refunds are waiting')
  await textOf(cards.first()).toContain('Asked by customer-0')
  for (let presses = 0; presses < 4; presses++) await page.keyboard.press('Tab')
  await textOf(cards.first().locator(':focus')).toBe('Approve')

  await button('Deny').last().focus()
  const isInSight = () => {
    const { x, y, width, height } = document.activeElement.getBoundingClientRect()
    return document.elementFromPoint(x + width / 2, y + height / 2) === document.activeElement
  }
  for (let presses = 0; presses < 60; presses++) {
    await page.keyboard.press('Shift+Tab')
    expect([presses, await page.evaluate(isInSight)]).toEqual([presses, true])
  }
})

import { test } from 'vitest'
import { checkLayout, textOf, useBrowser } from '../support/browser.ts'
import { startSite } from './site.ts'

useBrowser()

// The picture in the docs is chat-1000-light.png.
test('each page fits a small phone and a desktop, and breaks no heading or button in mid-word', async () => {
  const site = await startSite({ MODEL: '' })
  await site.ask('customer-1', 'Hello', 'earlier')
  const [chat, manager] = [await site.openChat(), await site.openManager()]
  await chat.button('Refund $40 for order A-17').waitFor()
  await checkLayout(chat.page, 'welcome')

  await chat.button('Refund $40 for order A-17').click()
  await manager.page.getByLabel('Amount').fill('35')
  await manager.button('Approve').click()
  await textOf(chat.answers).toMatch(/Receipt: R-\w+\. A manager corrected the amount to \$35\.00\.$/)
  await chat.say('Also refund $1,215.50 for order B-2')
  for (const { badges, notice } of [chat, manager]) {
    await textOf(badges).toBe('Paid | Needs approval')
    await textOf(notice).toBe('')
  }
  await textOf(chat.page.getByRole('navigation')).toContain('Waiting')
  await checkLayout(chat.page, 'chat')
  await checkLayout(manager.page, 'approvals')
  await manager.page.getByLabel('Amount').fill('121550')
  await manager.button('Approve').click()
  await checkLayout(manager.page, 'confirmation')

  await chat.page.setViewportSize({ width: 320, height: 640 })
  await chat.button('Chats').click()
  await chat.page.getByRole('link', { name: 'Hello' }).click()
  await textOf(chat.asked).toBe('Hello')
})

test('denials and errors fit as well, also in the dark', async () => {
  const site = await startSite()
  const options = { colorScheme: 'dark' }
  const [chat, manager] = [await site.openChat('', options), await site.openManager(options)]
  await chat.say(`Refund $40 for order A-${'7'.repeat(60)}`)
  await manager.page.getByLabel('Reason').fill('The return window closed in March')
  await manager.button('Deny').click()
  await textOf(chat.answers).toContain('in March')
  await checkLayout(chat.page, 'denied')

  await site.ask('customer-2', 'Refund $123,456,789.50 for order B-2')
  await manager.page.getByLabel('Amount').fill('40,50')
  await manager.button('Approve').click()
  site.model.failing = 'answer'
  await chat.say(`Thanks e${'\u0301\u0903'.repeat(200)}`)
  await chat.button('Carry on').waitFor()
  await checkLayout(chat.page, 'chat-error')
  site.network.cut()
  await textOf(manager.notice).toContain('The connection is lost.')
  await checkLayout(manager.page, 'approvals-error')
})

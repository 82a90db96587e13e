import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { postgres } from 'pawl/storage'
import pg from 'pg'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { checkLayout, eventually, openBeside, readText, textOf, useBrowser } from '../support/browser.ts'
import { startPostgres } from '../support/postgres.ts'
import { build, partsOf, startApp } from './app.ts'

useBrowser()
const secrets = { CRON_SECRET: 'cron-secret', INSPECTOR_PASSWORD: 'inspect' }
const operator = { authorization: `Basic ${btoa('admin:inspect')}` }
let app, dataFolder

beforeAll(async () => {
  await build()
  dataFolder = await mkdtemp(join(tmpdir(), 'pawl-next-'))
  app = await startApp({ ...secrets, DATA_FOLDER: dataFolder, MESSAGES_PER_MINUTE: '5' })
})
afterAll(async () => {
  await app?.kill()
  await rm(dataFolder, { recursive: true })
})

const countTo = (last) => Array.from({ length: last }, (_, index) => index + 1).join(' ')
const lastNumber = async ({ answers }) => Number((await readText(answers.last())).trim().split(' ').at(-1))

/** Waits until the chat has gone quiet, and checks that a reload changes nothing. */
async function expectSameAfterReload({ page, log, button }) {
  await eventually(() => button('Stop').count()).toBe(0)
  const live = await readText(log)
  await page.reload()
  await textOf(log).toBe(live)
}

/** Begins a count that takes long enough to be interrupted, and notes every text that its answer ever shows. */
async function startCounting(last) {
  const chat = await app.openChat()
  await chat.page.getByLabel('Model').selectOption('Scripted, slow')
  const shown = new Set()
  await chat.page.exposeFunction('noteAnswers', (text) => shown.add(text))
  function observe() {
    const texts = () => [...document.querySelectorAll('.assistant > p')].map((each) => each.textContent).join('|')
    new MutationObserver(() => window.noteAnswers(texts())).observe(document, {
      subtree: true,
      childList: true,
      characterData: true,
    })
  }
  await Promise.all([chat.page.addInitScript(observe), chat.page.evaluate(observe)])
  await chat.say(`Count to ${last}`)
  await eventually(() => lastNumber(chat)).toBeGreaterThan(2)
  return { ...chat, garbled: () => [...shown].filter((text) => !countTo(last).startsWith(text.split('|')[0])) }
}

test('a chat gets a title, a streamed document, an approved email and the time from the browser', async () => {
  const chat = await app.openChat({ timezoneId: 'Asia/Tokyo' })
  const { page, button, answers } = chat
  await checkLayout(page, 'next-welcome')
  await page.getByLabel('Model').selectOption('Scripted, slow')
  await button('Write a document about our launch').click()
  await textOf(page.getByLabel('Document')).toMatch(/^Our launch Writing… This is a draft/)
  await textOf(page.locator('h1, nav li')).toBe('Write a document about our launch | Write a document about our launch')
  await textOf(answers).toBe('Here is a draft. Tell me what to change.')

  await page.getByLabel('Model').selectOption('Scripted, quick')
  await chat.say('Email the notes to team@example.com')
  await button('Approve').waitFor()
  // The picture in the example's README is next-chat-1100-light.png.
  await checkLayout(page, 'next-chat', { width: 1100, height: 960 })
  await chat.say('Email the notes to team@example.com')
  await textOf(answers.last()).toBe('That email is still waiting for your approval.')
  await chat.say('What time is it here?')
  await textOf(answers.last()).toMatch(/^Your browser says that it is .* Japan Standard Time\.$/)
  await button('Approve').click()
  await textOf(answers.last()).toBe('The email is on its way.')
  await textOf(page.getByLabel('Email')).toMatch(/^Launch notes Sent To team@example\.com[^|]*$/)
  await expectSameAfterReload(chat)

  const inspected = await fetch(`${app.url}inspect?thread=${page.url().split('/').at(-1)}`, { headers: operator })
  expect(await inspected.text()).toMatch(/scripted-slow.*<b>writer<\/b>.*<b>Approved<\/b> by guest-/s)
})

test('a message with an attachment is edited, and its answer written again', async () => {
  const chat = await app.openChat()
  const { page, button, answers, asked } = chat
  const attach = (name, buffer) => page.locator('[type=file]').setInputFiles({ name, mimeType: 'image/png', buffer })
  await attach('huge.png', Buffer.alloc(3_000_000))
  await textOf(page.locator('form [role=alert]')).toContain('2.5 MB')
  await attach('screen.png', await page.screenshot())
  await button('Remove screen.png').waitFor()
  await chat.say('<i>What</i> is this?')
  await textOf(answers).toMatch(/^I have screen\.png\..*there\.$/)
  await chat.say('Count to 3')
  await textOf(answers.last()).toBe('1 2 3')
  await textOf(asked).toBe('<i>What</i> is this? | Count to 3')

  await page.getByLabel('Model').selectOption('Scripted, slow')
  await button('Edit').first().click()
  await page.getByLabel('Edited text').fill('And this?')
  await button('Save').click()
  await textOf(chat.log).toMatch(/^And this\? Edit I have screen\.png\.[^|]*there\. Regenerate$/)
  await button('Regenerate').click()
  await button('Stop').waitFor()
  await textOf(chat.log).toMatch(/^And this\? Edit I have screen\.png\.[^|]*there\. Regenerate$/)
  await expectSameAfterReload(chat)
  expect([await page.getByAltText('screen.png').count(), await page.getByLabel('Model').inputValue()]).toEqual([
    1,
    'Scripted, slow',
  ])
})

test('Stop in a second tab ends the answer in both, at the same word, and its mark stays', async () => {
  const chat = await startCounting(900)
  const other = partsOf(await openBeside(chat.page))
  await eventually(() => lastNumber(other)).toBeGreaterThan(2)
  await other.button('Stop').click()
  for (const { log } of [chat, other]) await textOf(log).toContain('Stopped.')
  const stoppedAt = await lastNumber(other)
  await other.say('Count to 2')
  for (const { log } of [chat, other]) {
    await textOf(log).toBe(`Count to 900 Edit ${countTo(stoppedAt)} Stopped. Regenerate Count to 2 Edit 1 2 Regenerate`)
  }
  await expectSameAfterReload(chat)
  expect([stoppedAt < 900, chat.garbled()]).toEqual([true, []])
})

test('a chat gets its title in a second tab too', async () => {
  const { page, say } = await app.openChat()
  const other = await openBeside(page)
  await say('Count to 2')
  await textOf(other.locator('h1, nav li')).toBe('Count to 2 | Count to 2')
})

test('a document that is stopped looks the same after a reload, and the next message is answered', async () => {
  const chat = await app.openChat()
  await chat.page.getByLabel('Model').selectOption('Scripted, slow')
  await chat.say('Write a document about tides')
  await textOf(chat.page.getByLabel('Document')).toContain('This is')
  await chat.button('Stop').click()
  await textOf(chat.log).toContain('Stopped.')
  await expectSameAfterReload(chat)
  await chat.say('Count to 2')
  await textOf(chat.answers).toBe('1 2')
})

test('an answer goes on through a reload and a cut connection, and a message sent meanwhile follows it', async () => {
  const chat = await startCounting(70)
  const before = await lastNumber(chat)
  await chat.page.reload()
  await eventually(() => lastNumber(chat)).toBeGreaterThan(before)
  expect(await lastNumber(chat)).toBeLessThan(70)
  chat.network.cut()
  await textOf(chat.notice).toContain('Reconnecting')
  await chat.say('Count to 2')
  chat.network.restore()
  await textOf(chat.answers).toBe(`${countTo(70)} | 1 2`)
  await textOf(chat.notice).toBe('')
  await expectSameAfterReload(chat)
  expect(chat.garbled()).toEqual([])
})

test('after the server is killed, an open page finishes its answer, and the cron route that of a closed one', async () => {
  const closed = await startCounting(90)
  const closedId = closed.page.url().split('/').at(-1)
  await closed.page.close()
  const chat = await startCounting(30)
  await app.kill()
  await app.start()
  await textOf(chat.answers).toBe(countTo(30))
  await expectSameAfterReload(chat)
  expect([await readText(chat.asked), chat.garbled()]).toEqual(['Count to 30', []])

  const cron = (secret) => fetch(`${app.url}api/cron`, { headers: { authorization: `Bearer ${secret}` } })
  expect((await cron('wrong')).status).toBe(401)
  expect(await (await cron(secrets.CRON_SECRET)).json()).toEqual({ woken: 1, failed: 0 })
  expect(await (await fetch(`${app.url}inspect?thread=${closedId}`, { headers: operator })).text()).toContain(
    countTo(90),
  )
})

test("a guest cannot read another's chat or the inspector, and a flood is refused with its text kept", async () => {
  const chat = await app.openChat()
  // The count begins again at each minute, so it may take two rounds to pass the limit.
  for (let sent = 1; sent <= 11 && !(await readText(chat.notice)); sent++) {
    await chat.say('Count to 1')
    await eventually(async () => (await chat.answers.count()) === sent || !!(await readText(chat.notice))).toBe(true)
  }
  await textOf(chat.notice).toBe('That is too many messages. Wait a minute.')
  expect(await chat.box.inputValue()).toBe('Count to 1')
  expect(await chat.asked.count()).toBe(await chat.answers.count())

  const { page, notice, log } = await app.openChat()
  await page.goto(new URL(new URL(chat.page.url()).pathname, page.url()).href)
  await textOf(notice).not.toBe('')
  expect([await readText(log), await readText(page.locator('nav li'))]).toEqual(['', ''])
  expect((await fetch(`${app.url}api/chat?threadId=any`)).status).toBe(401)
  expect((await fetch(`${app.url}inspect`)).status).toBe(401)
})

test('a list of chats whose address was edited by hand shows the latest', async () => {
  const { page, say, answers } = await app.openChat()
  await say('Count to 1')
  await textOf(answers).toBe('1')
  for (const query of ['older=x', 'older=', 'older=a&older=b', 'older=9999999999999999:%F0%9F%98%80']) {
    expect((await page.goto(new URL(`?${query}`, page.url()).href))?.status(), query).toBe(200)
    await textOf(page.locator('nav li')).toBe('Count to 1')
  }
})

test('an email that is asked for again has one card, which says what came of it', async () => {
  const chat = await app.openChat()
  await chat.say('Email team@example.com')
  await eventually(() => chat.button('Approve').count()).toBe(1)
  await chat.say('Email team@example.com')
  await textOf(chat.page.locator('.chip')).toBe('Asked for above')
  await chat.button('Approve').click()
  await textOf(chat.page.getByLabel('Email').locator('header small')).toBe('Sent')
  await expectSameAfterReload(chat)
})

test('regenerating without end meets the limit too, and the last answer stays', async () => {
  const chat = await app.openChat()
  await chat.say('Count to 1')
  await textOf(chat.answers).toBe('1')
  for (let tries = 0; tries < 11 && !(await readText(chat.notice)); tries++) {
    const posted = chat.page.waitForResponse((response) => response.request().method() === 'POST')
    await chat.button('Regenerate').click()
    await posted
    await chat.button('Regenerate').waitFor()
  }
  await textOf(chat.notice).toBe('That is too many messages. Wait a minute.')
  await textOf(chat.log).toBe('Count to 1 Edit 1 Regenerate')
  expect(await chat.box.inputValue()).toBe('')
})

test('with DATABASE_URL, the chat and its one email are in PostgreSQL', async () => {
  const database = await startPostgres()
  const real = await startApp({ DATABASE_URL: database.url })
  const pool = new pg.Pool({ connectionString: database.url })
  onTestFinished(async () => {
    await Promise.all([real.kill(), pool.end()])
    await database.stop()
  })
  const chat = await real.openChat()
  for (const [decision, answer] of [
    ['Deny', 'All right, I have not sent it.'],
    ['Approve', 'The email is on its way.'],
  ]) {
    await chat.say('Email team@example.com')
    await chat.button(decision).click()
    await textOf(chat.answers.last()).toBe(answer)
  }
  expect((await pool.query('SELECT recipient FROM emails')).rows).toEqual([{ recipient: 'team@example.com' }])
  expect((await pool.query('SELECT status FROM pawl_threads')).rowCount).toBe(1)

  // The chat keeps its title when it is no longer on the list's first page.
  const store = postgres(pool)
  const [{ labels }] = (await store.list()).threads
  for (let count = 0; count < 50; count++) await store.setLabels(`newer-${count}`, { ...labels, title: 'Newer' })
  await chat.page.reload()
  expect(await readText(chat.page.getByRole('navigation'))).not.toContain('Email')
  expect(await readText(chat.page.locator('h1'))).toBe('Email team@example.com')
})

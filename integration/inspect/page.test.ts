import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { createInterface } from 'node:readline'
import { asTool, createAgent, memoryThread, readThread, run, user } from 'pawl'
import { inspector } from 'pawl/inspect'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { memoryStore } from '../../examples/inspect/memory-store.ts'
import { call, deferred, say, scripted, spyTool } from '../../packages/core/test/support.ts'
import { serve } from '../http/loopback.ts'
import { checkLayout, eventually, openPage, textOf, useBrowser } from '../support/browser.ts'

useBrowser()
let samples, samplesUrl

beforeAll(async () => {
  const [, script] = JSON.parse(await readFile('package.json', 'utf8')).scripts.inspect.split(' ')
  samples = spawn(process.execPath, ['--import=tsx', script], {
    env: { PORT: '0' },
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  for await (const line of createInterface(samples.stdout)) {
    samplesUrl = /http:\/\/127\.0\.0\.1:\d+\//.exec(line)?.[0]
    if (samplesUrl) return
  }
  throw new Error('npm run inspect ended without an address.')
})
afterAll(() => (samples.kill(), once(samples, 'exit')))

const failure = /Arguments { "order": "B-2" } Error .*The carrier answered 503/

test("a sub-agent's failed call is two clicks from the list, on a phone too", async () => {
  const page = await openPage(samplesUrl, { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true })
  await page.getByRole('link', { name: 'ticket-101' }).tap()
  await page.getByRole('link', { name: 'track_parcel' }).tap()
  await textOf(page.locator('details[open]')).toMatch(failure)
  const { y } = await page.locator('details[open]').boundingBox()
  expect(y > 0 && y < 700).toBe(true)
})

test('the list is filtered, and a call is opened and closed, by keyboard alone', async () => {
  const page = await openPage(samplesUrl)
  async function tabTo(text) {
    const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.innerText)
    for (let presses = 1; presses < 40; presses++) {
      await page.keyboard.press('Tab')
      if ((await focused()).trim().startsWith(text)) return
    }
    throw new Error(`Tab never reached "${text}".`)
  }
  await tabTo('Label')
  await page.keyboard.type('user=user-1\n')
  await textOf(page.locator('.thread')).toBe('ticket-101')
  await tabTo('ticket-101')
  await page.keyboard.press('Enter')
  await page.getByRole('link', { name: 'Download' }).waitFor()
  await tabTo('shipping')
  await tabTo('track_parcel')
  await page.keyboard.press('Enter')
  await textOf(page.locator('details[open]')).toMatch(failure)
  await page.keyboard.press('Space')
  await textOf(page.locator('details[open]')).toBe('')
})

// The picture in the docs is thread-1200-light.png.
test('each page fits a phone and a desktop, and a thread downloads whole', async () => {
  const page = await openPage(samplesUrl)
  await checkLayout(page, 'list', { width: 1200, height: 700 })
  await page.getByRole('link', { name: 'ticket-101' }).click()
  await page.locator('summary', { hasText: 'Approved' }).click()
  await page.evaluate(() => scrollTo(0, 0))
  await checkLayout(page, 'thread', { width: 1200, height: 1240 })

  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('link', { name: 'Download' }).click(),
  ])
  const { turns } = await readThread(memoryThread(JSON.parse(await readFile(await download.path(), 'utf8'))))
  expect([download.suggestedFilename(), turns.length]).toEqual(['thread-ticket-101.json', 2])

  await page.getByLabel('Open a thread').fill('ticket-103')
  await page.keyboard.press('Enter')
  await page.locator('summary', { hasText: 'until_pickup' }).click()
  await checkLayout(page, 'asleep', { width: 1200, height: 800 })
})

test('a call beneath eight sub-agents still shows its name on a phone', async () => {
  let agent = createAgent({ runner: scripted(call('look_up')), tools: [spyTool('look_up')] })
  for (let depth = 0; depth < 8; depth++) {
    agent = createAgent({ runner: scripted(call('ask', { input: 'Go.' })), tools: [asTool(agent, { name: 'ask' })] })
  }
  const store = memoryStore()
  await run(agent, 'Go.', { thread: store.thread('t') })
  const url = await serve(inspector(store, { authorize: () => true }))
  const page = await openPage(`${url}?thread=t`, { viewport: { width: 390, height: 844 } })
  const name = page.locator('.name b', { hasText: 'look_up' })
  const [text, room] = [await name.boundingBox(), await name.locator('..').boundingBox()]
  expect(text.x + text.width).toBeLessThanOrEqual(room.x + room.width)
})

test("a long thread's last turn, its older turns and its state are each reached by keyboard", async () => {
  const store = memoryStore()
  const dynamicParams = ({ setState }) => void setState({ greeted: true })
  const agent = createAgent({ runner: scripted(), dynamicParams })
  for (let n = 1; n <= 100; n++) await run(agent, `Message ${n}`, { thread: store.thread('t') })
  const page = await openPage(`${await serve(inspector(store, { authorize: () => true }))}?thread=t`)
  await checkLayout(page, 'long')
  await page.getByRole('link', { name: 'Skip to the end' }).press('Enter')
  await page.keyboard.press('Shift+Tab')
  await page.keyboard.press('Shift+Tab')
  await textOf(page.locator(':focus')).toBe('User Message 100')

  await page.getByRole('link', { name: 'Older turns' }).press('Enter')
  await textOf(page.locator('summary').first()).toBe('User Message 61')
  await page.getByRole('link', { name: 'Latest turns' }).press('Enter')
  await page.getByRole('link', { name: 'Read all of it' }).press('Enter')
  await page.locator('#State summary').press('Enter')
  await textOf(page.locator('details[open]')).toContain('"greeted": true')
})

test('a running turn updates by itself, keeps the open row and the focus, and says when it cannot', async () => {
  const store = memoryStore()
  const handler = inspector(store, { authorize: () => true })
  let isDown = false
  const url = await serve(async (request) => (isDown ? new Response('Bad gateway', { status: 502 }) : handler(request)))
  const [started, lookUp] = [deferred(), deferred()]
  const tools = [spyTool('look_up', {}, () => (started.resolve(), lookUp.promise))]
  const running = run(createAgent({ runner: scripted(call('look_up')), tools }), 'Look', { thread: store.thread('t') })
  await started.promise

  const page = await openPage(`${url}some/path/?thread=t`)
  await textOf(page.locator('.heading .badge')).toBe('running')
  await page.locator('summary', { hasText: /^\s*look_up/ }).click()
  isDown = true
  await textOf(page.getByRole('status')).toBe('Not updating')
  isDown = false
  lookUp.resolve('Found it.')
  await running
  await textOf(page.locator('.heading .badge')).toBe('done')
  await textOf(page.locator('details[open]')).toContain('Result Found it.')
  await textOf(page.locator(':focus')).toContain('look_up')
  await textOf(page.locator('.name b')).toBe('User | Model | look_up | Model')
  await textOf(page.getByRole('status')).toBe('')
})

test('markup stays text and a remote image is never asked for, also in what arrives live', async () => {
  const store = memoryStore()
  const handler = inspector(store, { authorize: () => true })
  const paths = new Set()
  const url = await serve((request) => (paths.add(new URL(request.url).pathname), handler(request)))
  const markup = `<img src="${url}markup.png"><x-evil>${'é'.normalize('NFD').padEnd(400, '\u0301')}`
  const message = user([
    { type: 'text', text: markup },
    { type: 'image', url: `${url}remote.png` },
  ])
  const talk = () => run(createAgent({ runner: scripted(say(markup)) }), message, { thread: store.thread('t') })
  await talk()

  // With the policy off, only the escaping protects the page.
  const page = await openPage(`${url}?thread=t`, { bypassCSP: true })
  await talk()
  await eventually(() => page.locator('summary').count()).toBe(4)
  await page.locator('summary').nth(2).click()
  await textOf(page.locator('details[open]')).toContain(`${markup} [image] ${url}remote.png`)
  await checkLayout(page, 'markup')
  expect([await page.locator('img, x-evil').count(), [...paths]]).toEqual([0, ['/']])
})

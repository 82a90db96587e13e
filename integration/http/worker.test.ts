import { execFileSync } from 'node:child_process'
import { chromium, type Browser } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { serveWorker } from '../../examples/worker/serve.ts'

let browser: Browser

beforeAll(async () => {
  browser = await chromium.launch({
    executablePath: execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
    args: ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map((each) => `--disable-${each}`),
  })
})
afterAll(() => browser?.close())

async function start(bindings: Record<string, string>) {
  const worker = await serveWorker({ port: 0, bindings })
  onTestFinished(() => worker.dispose())
  const url = String(await worker.ready)
  const rows = async (sql: string) => (await (await worker.getD1Database('DB')).prepare(sql).all()).results
  return { url, rows }
}

async function open(url: string, options = {}) {
  const page = await browser.newPage({ viewport: { width: 820, height: 720 }, ...options })
  const errors: Error[] = []
  page.on('pageerror', (error) => errors.push(error))
  onTestFinished(async () => {
    await page.close()
    expect(errors).toEqual([])
  })
  await page.goto(url)
  const button = (name: string) => page.getByRole('button', { name, exact: true })
  async function say(text: string) {
    await page.getByLabel('Message').fill(text)
    await button('Send').click()
  }
  const atRest = () => button('Send').and(page.locator(':enabled')).waitFor()
  return { page, button, say, atRest, answer: page.locator('#messages > .assistant').last() }
}

test('the page goes through ask, reload, approve and a streamed answer, and pays once', async () => {
  const { url, rows } = await start({ LOCAL_USER: 'demo' })
  const { page, button, say, atRest, answer } = await open(url, { deviceScaleFactor: 2 })
  await button('Refund $40 for order A-17').click()
  await button('Approve').waitFor()

  await page.reload()
  const refund = page.getByRole('region', { name: 'billing' }).getByRole('region', { name: 'refund' })
  expect(await refund.innerText()).toMatch(/needs approval\s+orderId\s+A-17\s+dollars\s+40/)
  await page.evaluate(() => {
    const seen = (Object(window).seen = new Set())
    const look = () => seen.add(document.querySelector('#messages > .assistant')?.textContent)
    new MutationObserver(look).observe(document.body, { childList: true, subtree: true })
  })
  await button('Approve').click()
  await answer.getByText('Receipt: R-').waitFor()
  await atRest()
  const seen = await page.evaluate(() => [...Object(window).seen])
  expect(seen.filter((text) => text?.startsWith('The')).length).toBeGreaterThan(1)
  expect(await button('Approve').count()).toBe(0)
  expect(await rows('SELECT order_id, dollars FROM payments')).toEqual([{ order_id: 'A-17', dollars: 40 }])

  // SCREENSHOT=docs/images/worker.png renews the picture in the docs.
  await say('Thanks. Also refund $15 for order B-2')
  await button('Approve').waitFor()
  await atRest()
  await page.setViewportSize({ width: 820, height: 870 })
  await page.screenshot({ path: process.env.SCREENSHOT })
})

test('a turn finishes although the page is reloaded while it runs', async () => {
  const { url, rows } = await start({ LOCAL_USER: 'demo' })
  const { page, button, say, answer } = await open(url)
  await say('Refund $40 for order A-17')
  const started = page.waitForResponse((response) => response.request().postData()?.includes('approved') ?? false)
  await button('Approve').click()
  await started
  await page.reload()
  await answer.getByText('Receipt: R-').waitFor()
  expect(await rows('SELECT dollars FROM payments')).toHaveLength(1)
})

test('HTML from the user, a tool call and the model shows as text, live and after a reload', async () => {
  const { url, rows } = await start({ LOCAL_USER: 'demo' })
  const { page, button, say, atRest, answer } = await open(url, { bypassCSP: true })
  const html = '<img src=x onerror="document.title=1"><b>bold</b>'
  await say(`Refund $40 for order A-17 ${html}`)
  await button('Deny').waitFor()
  await atRest()
  await page.getByLabel('Reason').fill(html)
  await button('Deny').click()
  await answer.waitFor()
  for (const step of [atRest, () => page.reload().then(atRest)]) {
    await step()
    for (const place of [page.locator('.user'), page.locator('dd').first(), answer]) {
      expect(await place.textContent()).toContain(html)
    }
    expect([await page.locator('img, b').count(), await page.title()]).toEqual([0, 'Support'])
  }
  expect(await rows("SELECT name FROM sqlite_master WHERE name = 'payments'")).toEqual([])
})

test('deployed with no password, the Worker refuses everyone and the page says why', async () => {
  const { url } = await start({})
  const { page, say, atRest } = await open(url)
  await say('Hello')
  await atRest()
  expect(await page.getByRole('status').textContent()).toContain('wrangler secret put PASSWORD')
  expect(await page.getByLabel('Message').inputValue()).toBe('Hello')
  expect((await fetch(`${url}agent?threadId=t`, { headers: { authorization: `Basic ${btoa('a:')}` } })).status).toBe(
    503,
  )
  expect((await fetch(url)).headers.get('content-security-policy')).toContain("frame-ancestors 'none'")
})

test('with a password, the Worker serves those who know it, each from their own threads', async () => {
  const { url } = await start({ PASSWORD: 'sé:same' })
  const { say, answer } = await open(`${url}#t`, { httpCredentials: { username: 'a', password: 'sé:same' } })
  await say('Hello')
  await answer.waitFor()

  const as = (credentials: string) =>
    fetch(`${url}agent?threadId=t`, {
      headers: { authorization: `Basic ${Buffer.from(credentials).toString('base64')}` },
    })
  for (const wrong of ['', 'a', 'a:', 'a:sé', ':sé:same']) expect((await as(wrong)).status).toBe(401)
  expect((await (await as('a:sé:same')).json()).messages).toContainEqual(expect.objectContaining({ content: 'Hello' }))
  expect(await (await as('b:sé:same')).json()).toMatchObject({ status: 'empty', messages: [] })
})

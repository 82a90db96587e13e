import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { d1 } from 'pawl/storage'
import type { Page } from 'playwright-core'
import { onTestFinished } from 'vitest'
import { serveWorker, triggerCron } from '../../examples/worker/serve.ts'
import { openPage } from '../support/browser.ts'
import { startNetwork } from '../support/network.ts'
import { startModel } from './model.ts'

/** The header that signs a request in. */
const as = (credentials: string) => ({ authorization: `Basic ${Buffer.from(credentials).toString('base64')}` })

/** Starts the Worker with an empty database, behind a network that can fail. `MODEL: ''` gives its scripted model. */
export async function startSite(settings: Record<string, string> = {}) {
  const model = await startModel()
  const bindings = {
    PASSWORD: 'customer',
    MANAGER_PASSWORD: 'manager',
    MODEL: 'stand-in',
    OPENAI_API_KEY: model.key,
    OPENAI_BASE_URL: model.url,
    ...settings,
  }
  const d1Persist = await mkdtemp(join(tmpdir(), 'pawl-worker-'))
  let worker = await serveWorker({ port: 0, bindings, d1Persist })
  let url = await worker.ready
  onTestFinished(async () => {
    await worker.dispose()
    await rm(d1Persist, { recursive: true })
  })
  const network = await startNetwork(() => Number(url.port))
  const sql = async (text: string) => (await (await worker.getD1Database('DB')).prepare(text).all()).results

  const store = async () => d1(await worker.getD1Database('DB'))

  /** A request that goes straight to the Worker, whatever the state of the network. */
  function request(path: string, credentials: string, body?: object, method = 'POST') {
    const headers = { ...as(credentials), 'content-type': 'application/json' }
    return fetch(new URL(path, url), { headers, ...(body && { method, body: JSON.stringify(body) }) })
  }

  return {
    model,
    network,
    sql,
    request,
    cron: () => triggerCron(worker),
    /** Kills workerd, and starts another on the same database. */
    async crash() {
      network.cut()
      await worker.dispose()
      worker = await serveWorker({ port: 0, bindings, d1Persist })
      url = await worker.ready
      network.restore()
    },
    async payments() {
      const tables = await sql("SELECT name FROM sqlite_master WHERE name = 'refunds'")
      const rows = tables.length > 0 ? await sql('SELECT order_id, dollars FROM refunds') : []
      return rows.map(({ order_id, dollars }) => `${order_id} ${dollars}`)
    },
    /** Every thread's row in the index. */
    threads: async () => (await (await store()).list()).threads,
    /** The thread of the chat `t`, for a test that runs a part of its turn outside the Worker. */
    thread: async () => (await store()).scope({ customer: 'customer-1' }).thread('t'),
    /** Has a customer ask for something, with no page. That of `customer-1` is in the chat `t`. */
    async ask(customer: string, text: string, id = customer === 'customer-1' ? 't' : customer) {
      const messages = [{ id: crypto.randomUUID(), role: 'user', parts: [{ type: 'text', text }] }]
      await (await request('/agent', `${customer}:customer`, { id, messages })).text()
    },
    async openChat(id = '', options = {}) {
      const httpCredentials = { username: 'customer-1', password: 'customer' }
      return chatPartsOf(await openPage(`${network.url}#chat=${id}`, { httpCredentials, ...options }))
    },
    async openManager(options = {}, username = 'manager-1') {
      const httpCredentials = { username, password: 'manager' }
      return partsOf(await openPage(`${network.url}manager/`, { httpCredentials, ...options }))
    },
  }
}

export function chatPartsOf(page: Page) {
  const box = page.getByLabel('Message')
  async function say(text: string) {
    await box.fill(text)
    await box.press('Enter')
  }
  const [asked, answers, log] = [page.locator('.user'), page.locator('.assistant'), page.getByRole('log')]
  return { ...partsOf(page), box, say, asked, answers, log }
}

function partsOf(page: Page) {
  return {
    page,
    cards: page.getByRole('article'),
    badges: page.locator('article .badge'),
    notice: page.getByRole('status'),
    button: (name: string) => page.getByRole('button', { name, exact: true }),
  }
}

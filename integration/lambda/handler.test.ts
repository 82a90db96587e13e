import { execFileSync, fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { readThread } from 'pawl'
import { postgres } from 'pawl/storage'
import pg from 'pg'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { startPostgres } from '../support/postgres.ts'

const fromHere = (path) => fileURLToPath(new URL(path, import.meta.url))
const customer = { sub: 'customer' }
const manager = { sub: 'manager', scope: 'openid refunds/approve' }
const template = await readFile(fromHere('../../examples/lambda/template.yaml'), 'utf8')
const templateTimeoutMs = Number(/Timeout: (\d+)/.exec(template)[1]) * 1000
let database, pool, folder

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'pawl-lambda-'))
  execFileSync('bash', [fromHere('../../examples/lambda/build.sh'), folder])
  database = await startPostgres()
  pool = new pg.Pool({ connectionString: database.url })
  await pool.query(await readFile(fromHere('../../examples/lambda/payments.sql'), 'utf8'))
})

afterAll(async () => {
  await pool?.end()
  await database?.stop()
  await rm(folder, { recursive: true })
})

/** A cold instance, as a function that invokes it. */
function startInstance() {
  const child = fork(fromHere('instance.mjs'), [join(folder, 'handler.cjs')], {
    execPath: fromHere('../../.tools/node22/bin/node'),
    execArgv: [],
    env: { DATABASE_URL: database.url },
  })
  const exited = once(child, 'exit')
  onTestFinished(() => (child.kill('SIGKILL'), exited))
  return async (event, timeoutMs = templateTimeoutMs, name = 'handler') => {
    child.send({ name, event, timeoutMs })
    const killed = exited.then(() => Promise.reject(new Error('The function timed out or crashed.')))
    const [result] = await Promise.race([once(child, 'message'), killed])
    expect(JSON.stringify(result).length).toBeLessThan(6 * 2 ** 20)
    const body = Buffer.from(result.body, result.isBase64Encoded ? 'base64' : 'utf8').toString()
    const events = [...body.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data))
    return {
      ...result,
      body,
      end: events.at(-1),
      text: events.findLast(({ type }) => type === 'TEXT_MESSAGE_CONTENT')?.delta,
    }
  }
}

function httpEvent(claims, method, fields) {
  const http = { method, path: '/agent', protocol: 'HTTP/1.1', sourceIp: '127.0.0.1', userAgent: 'test' }
  return {
    version: '2.0',
    routeKey: 'ANY /agent',
    rawPath: '/agent',
    rawQueryString: '',
    headers: { 'content-type': 'application/json' },
    isBase64Encoded: false,
    requestContext: {
      domainName: 'api.example.com',
      stage: '$default',
      http,
      authorizer: claims && { jwt: { claims } },
    },
    ...fields,
  }
}

function ticket(order) {
  const threadId = `ticket-${order}`
  const messages = [{ id: 'm1', role: 'user', content: `Refund $40 for order ${order} ✓` }]
  const post = (claims, resume) => {
    const body = Buffer.from(JSON.stringify({ threadId, runId: 'run', messages, resume })).toString('base64')
    return httpEvent(claims, 'POST', { body, isBase64Encoded: true })
  }
  return {
    post,
    get: (claims) => httpEvent(claims, 'GET', { rawQueryString: `threadId=${encodeURIComponent(threadId)}` }),
    approve: (claims, { id }) => post(claims, [{ interruptId: id, status: 'resolved', payload: { approved: true } }]),
    payments: async () => (await pool.query('SELECT FROM payments WHERE order_id = $1', [order])).rowCount,
    view: () => readThread(postgres(pool).thread(threadId)),
  }
}

test('one instance asks and another approves, and a repeated invocation pays once', async () => {
  const { post, get, approve, payments, view } = ticket('A-1')
  const [first, second] = [startInstance(), startInstance()]
  const reply = await first(post(customer))
  expect(reply).toMatchObject({ statusCode: 200, headers: { 'content-type': expect.stringContaining('event-stream') } })
  // Billing's request is shown only to those who may decide it.
  const [asked] = JSON.parse((await second(get(manager))).body).interrupts
  expect(reply.body).not.toContain(asked.id)
  expect(await payments()).toBe(0)

  expect((await second(approve(manager, asked))).text).toContain('The refund is paid.')
  expect((await first(approve(manager, asked))).end.result.status).toBe('done')
  expect(await payments()).toBe(1)
  expect((await view()).decisions).toMatchObject([{ by: 'manager' }])
  expect(JSON.parse((await first(get(customer))).body).messages[0].content).toBe('Refund $40 for order A-1 ✓')
})

test("nobody acts unsigned, in another's thread, or on their own refund without the manager's scope", async () => {
  const { post, get, approve, payments, view } = ticket('A-2')
  const invoke = startInstance()
  await invoke(post(customer))
  const [asked] = (await view()).pending
  expect((await invoke(post(undefined))).statusCode).toBe(401)
  expect((await invoke(get({ sub: 'custom' }))).statusCode).toBe(403)
  expect((await invoke(approve(customer, asked))).statusCode).toBe(403)
  expect(await payments()).toBe(0)
})

test("a thread with two photos, or with nothing but quotes, loads in pages that fit Lambda's response", async () => {
  const invoke = startInstance()
  const photo = [{ type: 'image', source: { type: 'data', mimeType: 'image/jpeg', value: 'A'.repeat(3_400_000) } }]
  for (const [threadId, content] of Object.entries({ photos: photo, quotes: '"'.repeat(900_000) })) {
    for (const id of ['m1', 'm2']) {
      const body = JSON.stringify({ threadId, runId: id, messages: [{ id, role: 'user', content }] })
      expect((await invoke(httpEvent(customer, 'POST', { body }))).statusCode).toBe(200)
    }
    const asked = []
    let before
    do {
      const rawQueryString = String(new URLSearchParams({ threadId, ...(before && { before }) }))
      const page = JSON.parse((await invoke(httpEvent(customer, 'GET', { rawQueryString }))).body)
      asked.unshift(...page.messages.filter(({ role }) => role === 'user').map(({ id }) => id))
      before = page.before
    } while (before)
    expect(asked).toEqual(['m1', 'm2'])
  }
})

test('a payment that outlasts the function pauses the turn in time, and waking does not start it again', async () => {
  const { post, approve, payments, view } = ticket('A-3')
  const invoke = startInstance()
  await invoke(post(customer))
  const [asked] = (await view()).pending
  const gate = await pool.connect()
  await gate.query('BEGIN; LOCK TABLE payments')
  const cut = await invoke(approve(manager, asked), 5000).finally(() => gate.release(true))
  expect(cut.end.result).toMatchObject({ status: 'paused', reason: 'deadline' })

  await startInstance()({}, templateTimeoutMs, /handler\.(wake\w+)/.exec(template)[1])
  expect((await view()).status).toBe('done')
  expect((await startInstance()(post(customer))).text).toContain('The refund may have been paid.')
  expect(await payments()).toBe(1)
})

test('a turn may outlast the gateway, and a client that sends again follows it to its end', async () => {
  expect(templateTimeoutMs).toBeGreaterThan(10 * 30_000)
  const { post, approve, payments, view } = ticket('A-4')
  const [first, second] = [startInstance(), startInstance()]
  await first(post(customer))
  const [asked] = (await view()).pending
  await second(post(customer))
  const gate = await pool.connect()
  await gate.query('BEGIN; LOCK TABLE payments')
  const abandoned = first(approve(manager, asked))
  await expect.poll(async () => (await view()).status, { timeout: 60_000 }).toBe('running')

  // The payment is let through only once the second request has had to look at the busy thread.
  const since = (await pool.query('SELECT clock_timestamp()::text AS now')).rows[0].now
  const repeated = second(approve(manager, asked))
  const looks =
    "SELECT FROM pg_stat_activity WHERE query_start > $1 AND query ILIKE '%pawl%' AND pid <> pg_backend_pid()"
  await expect.poll(async () => (await pool.query(looks, [since])).rowCount, { timeout: 60_000 }).toBeGreaterThan(0)
  gate.release(true)
  for (const reply of [await repeated, await abandoned]) expect(reply.end.result.status).toBe('done')
  expect(await payments()).toBe(1)
})

import { expect, test } from 'vitest'
import { textOf, useBrowser } from '../support/browser.ts'
import { startSite } from './site.ts'

useBrowser()

test("a customer can neither open the manager's page nor approve, also on the local server", async () => {
  const site = await startSite({ LOCAL_USER: 'demo' })
  await site.ask('demo', 'Refund $40 for order A-17')
  const [{ id, pending }] = await site.threads()
  for (const path of [
    '',
    '/',
    '/index.html',
    '/waiting',
    '/inspect',
    `/inspect?thread=${id}`,
    `/outcome?thread=${id}`,
  ]) {
    expect([path, (await site.request(`/manager${path}`, 'demo:customer')).status]).toEqual([path, 401])
  }
  const decision = `/manager/decision?thread=${id}&request=${pending[0].id}`
  expect((await site.request(decision, 'demo:customer', { type: 'approve' }, 'PUT')).status).toBe(401)
  // A POST is all that another site could make a manager's browser send.
  expect((await site.request(decision, 'm:manager', { type: 'approve' })).ok).toBe(false)
  const negative = { type: 'approve', corrected: { orderId: 'A-17', dollars: -5 } }
  expect((await site.request(decision, 'm:manager', negative, 'PUT')).status).toBe(400)

  const approval = { id: pending[0].id, approved: true }
  const part = { type: 'tool-refund', toolCallId: pending[0].toolCallId, state: 'approval-responded', approval }
  const messages = [{ id: 'a', role: 'assistant', parts: [part] }]
  expect((await site.request('/agent', 'demo:customer', { id, messages })).status).toBe(403)
  expect((await site.threads())[0].pending).toHaveLength(1)
  expect(await site.payments()).toEqual([])
  for (const path of ['/', '/manager/']) {
    const { headers } = await site.request(path, 'm:manager')
    expect(headers.get('content-security-policy')).toContain("frame-ancestors 'none'")
  }
})

test('deployed with no passwords, the Worker refuses everyone and the page says why', async () => {
  const site = await startSite({ PASSWORD: '', MANAGER_PASSWORD: '' })
  await textOf((await site.openChat()).notice).toContain('wrangler secret put PASSWORD')
  expect((await site.request('/agent?threadId=t', 'a:')).status).toBe(403)
  expect(await (await site.request('/manager/', 'a:')).text()).toContain('wrangler secret put MANAGER_PASSWORD')
})

test('with a password, the Worker serves those who know it, each from their own threads', async () => {
  const site = await startSite({ PASSWORD: 'sé:same' })
  const messages = [{ id: 'm', role: 'user', parts: [{ type: 'text', text: 'Hello' }] }]
  await (await site.request('/agent', 'a:sé:same', { id: 't', messages })).text()

  const history = (credentials: string) => site.request('/agent?threadId=t', credentials)
  for (const wrong of ['', 'a', 'a:', 'a:sé', ':sé:same']) expect((await history(wrong)).status).toBe(401)
  expect((await (await history('a:sé:same')).json()).messages[0]).toMatchObject(messages[0])
  expect((await history('b:sé:same')).status).toBe(403)
  expect((await site.request('/agent', 'b:sé:same', { id: 't', messages })).status).toBe(403)
  expect(await (await site.request('/chats', 'b:sé:same')).json()).toEqual({ chats: [] })
})

test("an address that was edited by hand is never taken for the server's fault", async () => {
  const site = await startSite()
  const statusOf = async (path: string, credentials: string, body?: object) =>
    (await site.request(path, credentials, body, 'PUT')).status
  for (const odd of ['', 'x', '%00', '%ED%A0%80', 'x'.repeat(5000)]) {
    const statuses = [
      await statusOf(`/chats?cursor=${odd}`, 'a:customer'),
      await statusOf(`/manager/waiting?cursor=${odd}`, 'm:manager'),
      await statusOf(`/manager/outcome?thread=${odd}&call=${odd}`, 'm:manager'),
      await statusOf(`/manager/decision?thread=${odd}&request=${odd}`, 'm:manager', { type: 'approve' }),
      await statusOf(`/chats?cursor=9999999999999999:${odd.replace('%00', '')}`, `${odd}a:customer`),
    ]
    expect(statuses, odd.slice(0, 10)).toEqual([400, 400, 200, 409, 200])
  }
})

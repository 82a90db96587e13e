import { approve, readThread, run, send, tool } from 'pawl'
import { describe, expect, test, vi } from 'vitest'
import { agui, ui } from './bodies.ts'
import { shop, slowTool } from './shop.ts'

describe.each([agui, ui])('$name, after a Stop while a background call is running', ({ create, chat, message }) => {
  async function stopped(options = {}) {
    const { slow, started, release } = slowTool()
    const app = shop([tool({ ...slow, approval: true, background: true })])
    app.model.enqueueToolCall('slow', {}).enqueueResponse({ content: 'I have asked.' })
    const { pending } = await run(app.agent, 'Ship it', { thread: app.stored() })
    await send(app.stored(), approve(pending[0].id))
    const handler = create(app.agent, { thread: app.thread, ...options })
    const post = (body: object) => handler(new Request('http://app/', { method: 'POST', body: JSON.stringify(body) }))
    const page = { text: '', isClosed: false }
    const sink = { write: (text) => void (page.text += text), close: () => void (page.isClosed = true) }
    const { body } = await post(chat([message('News?')]))
    void body.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream(sink))
    await started
    await post({ threadId: 't', cancel: true })
    await vi.waitFor(() => expect(page.text).toMatch(/"finish"|RUN_FINISHED/))
    const log = async () => JSON.stringify(await app.stored().read())
    expect((await readThread(app.stored())).reason).toBe('cancelled')
    return { page, release, log }
  }

  test('ends its response at once, and has waitUntil wait for the call', async () => {
    let kept
    const { page, release, log } = await stopped({ waitUntil: (work) => (kept = work.then(() => log())) })
    await vi.waitUntil(() => page.isClosed)
    release()
    expect(await kept).toContain('at last')
  })

  test('without waitUntil ends the answer at once, and the connection with the call', async () => {
    const { page, release, log } = await stopped()
    expect(page.isClosed).toBe(false)
    release()
    await vi.waitUntil(() => page.isClosed)
    expect(await log()).toContain('at last')
    expect(page.text.match(/"finish"|RUN_FINISHED/g)).toHaveLength(1)
  })
})

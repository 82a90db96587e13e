import { onTestFinished, vi } from 'vitest'

/** Follows a thread as the reference says that a page should, and keeps every frame. */
export async function followAt(handler: (request: Request) => Promise<Response>, query = '') {
  const response = await handler(new Request(`http://localhost/?threadId=t&follow${query}`))
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader()
  const frames: any[] = []
  const messages = new Map<string, any>()

  async function read() {
    let text = ''
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      const events = (text + next.value).split('\n\n')
      text = events.pop()!
      for (const event of events.filter((each) => each.startsWith('data: '))) {
        const frame = JSON.parse(event.slice('data: '.length))
        frames.push(frame)
        if (frame.reset) messages.clear()
        for (const id of frame.removed ?? []) messages.delete(id)
        for (const message of frame.messages) messages.set(message.id, message)
      }
    }
  }

  const ended = read()
  const close = () => reader.cancel()
  onTestFinished(close)
  await vi.waitUntil(() => frames.length > 0, { interval: 5 })
  return { frames, messages: () => [...messages.values()], ended, close }
}

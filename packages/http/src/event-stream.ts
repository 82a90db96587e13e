import type { Protocol } from './protocol.ts'

/** The writing end of a response of server-sent events. Once the client has gone, it drops what it is given. */
export interface EventStream {
  response: Response
  send(frames: object[]): void
  close(): void
}

// Proxies commonly drop a connection that is silent for 30 or 60 seconds, as it is during a slow tool.
const heartbeatMs = 15_000

/** Opens a stream, which never makes the turn wait for a slow reader. */
export function openEventStream({ headers, terminator }: Protocol, onCancel: () => void): EventStream {
  const encoder = new TextEncoder()
  let controller: ReadableStreamDefaultController<Uint8Array> | undefined
  const write = (text: string): void => controller?.enqueue(encoder.encode(text))
  const heartbeat = setInterval(() => write(':\n\n'), heartbeatMs)

  function detach(): void {
    clearInterval(heartbeat)
    controller = undefined
  }

  const body = new ReadableStream<Uint8Array>({
    start: (given) => void (controller = given),
    cancel() {
      detach()
      onCancel()
    },
  })
  const streaming = { 'content-type': 'text/event-stream', 'cache-control': 'no-store, no-transform' }
  return {
    response: new Response(body, { headers: { ...streaming, 'x-accel-buffering': 'no', ...headers } }),
    send(frames) {
      // JSON has no raw line breaks, so no text can end an event or forge one.
      if (frames.length > 0) write(frames.map((frame) => `data: ${JSON.stringify(frame, spellBigInt)}\n\n`).join(''))
    },
    close() {
      if (terminator) write(`data: ${terminator}\n\n`)
      controller?.close()
      detach()
    },
  }
}

/** Progress data and a validated `output` have not been through JSON. */
function spellBigInt(_key: string, value: unknown): unknown {
  return typeof value === 'bigint' ? String(value) : value
}

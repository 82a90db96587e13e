import type { Protocol } from './protocol.ts'

/** The writing end of a response of server-sent events. Once the client has gone, it drops what it is given. */
export interface EventStream {
  response: Response
  send(frames: object[]): void
  /** Whether the client has yet to take some of what was sent. */
  isBehind(): boolean
  close(): void
}

/** Proxies commonly drop a connection that is silent for 30 or 60 seconds, as it is during a slow tool. */
export const heartbeatMs = 15_000

const streamHeaders = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
}

/** Opens a stream, which never makes the turn wait for a slow reader. */
export function openEventStream(
  { headers, terminator }: Pick<Protocol, 'headers' | 'terminator'>,
  onCancel: () => void,
): EventStream {
  const encoder = new TextEncoder()
  const heartbeat = setInterval(() => write(':\n\n'), heartbeatMs)
  let controller: ReadableStreamDefaultController<Uint8Array> | undefined
  // Taking a chunk from a stream's own queue costs time in proportion to the queue's length. So what the reader is
  // not ready for waits here, and goes out as one chunk.
  let backlog = ''

  function write(text: string): void {
    if (!controller) return
    backlog += text
    if (controller.desiredSize) flush()
  }

  function flush(): void {
    if (backlog === '') return
    const chunk = encoder.encode(backlog)
    backlog = ''
    controller?.enqueue(chunk)
  }

  function detach(): void {
    clearInterval(heartbeat)
    controller = undefined
    backlog = ''
  }

  const body = new ReadableStream<Uint8Array>({
    start: (given) => void (controller = given),
    pull: flush,
    cancel() {
      detach()
      onCancel()
    },
  })
  return {
    response: new Response(body, { headers: { ...streamHeaders, ...headers } }),
    send(frames) {
      // JSON has no raw line breaks, so no text can end an event or forge one.
      write(frames.map((frame) => `data: ${JSON.stringify(frame, spellBigInt)}\n\n`).join(''))
    },
    isBehind: () => backlog !== '',
    close() {
      if (terminator) write(`data: ${terminator}\n\n`)
      flush()
      controller?.close()
      detach()
    },
  }
}

/** Progress data and a validated `output` have not been through JSON, so they may hold a BigInt. */
export function spellBigInt(_key: string, value: unknown): unknown {
  return typeof value === 'bigint' ? String(value) : value
}

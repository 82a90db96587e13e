import type { McpTransport } from './types.ts'

/** The `data` of the error for a request whose stream ended before its answer. */
export const streamWasCut = 'pawl/stream-cut'

const watched = new WeakSet<McpTransport>()

/**
 * Fails a request as soon as the transport gives up on its HTTP stream. The client would wait out its whole timeout,
 * as it does not ask to be told.
 */
export function failOnCutStreams(transport: McpTransport): void {
  if (watched.has(transport)) return
  watched.add(transport)
  const unanswered = new Set<unknown>()
  const send = transport.send.bind(transport)
  const deliver = transport.onmessage?.bind(transport)

  transport.onmessage = (message, extra) => {
    if (!message.method) unanswered.delete(message.id)
    deliver?.(message, extra)
  }

  transport.send = async (message, options) => {
    const { id, method, params } = message
    if (method === 'notifications/cancelled') unanswered.delete(params?.requestId)
    if (!method?.startsWith('tools/')) return send(message, options)

    function onRequestStreamEnd(): void {
      options?.onRequestStreamEnd?.()
      const error = { code: -32000, message: 'The connection ended before the answer', data: streamWasCut }
      if (unanswered.delete(id)) deliver?.({ jsonrpc: '2.0', id, error })
    }

    unanswered.add(id)
    options?.requestSignal?.addEventListener('abort', () => unanswered.delete(id))
    try {
      await send(message, { ...options, onRequestStreamEnd })
    } catch (error) {
      unanswered.delete(id)
      throw error
    }
  }
}

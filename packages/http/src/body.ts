import { malformed, Refusal } from './failures.ts'

/** Reads a request's JSON. It counts the bytes itself, as `content-length` may be missing or untrue. */
export async function readJson(request: Request, maxBytes: number = 4 * 1024 * 1024): Promise<unknown> {
  const { headers, body } = request
  // Another site's page can post with the user's cookies and no CORS check, but only under a form's content types.
  if (headers.has('origin') && !/^application\/json\b/i.test(headers.get('content-type') ?? '')) {
    throw new Refusal(415, 'unsupported_media_type', 'Send the body with "content-type: application/json".')
  }
  const tooLarge = new Refusal(413, 'too_large', `The body is over the limit of ${maxBytes} bytes.`)
  if (Number(headers.get('content-length')) > maxBytes) throw tooLarge

  let bytes = 0
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      bytes += chunk.byteLength
      if (bytes > maxBytes) controller.error(tooLarge)
      else controller.enqueue(chunk)
    },
  })
  try {
    return await new Response(body?.pipeThrough(counter)).json()
  } catch {
    throw bytes > maxBytes ? tooLarge : malformed('The body is not JSON.')
  }
}

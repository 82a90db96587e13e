// A model's replies on the wire, and a `fetch` that serves them without a socket.

/** A host that cannot resolve, should a library go round the fake fetch. */
export const baseURL = 'https://model.invalid/v1'

/** The events of Chat Completions for the deltas of a `text`, or for a `call` with the deltas of its `args`. */
export function chat({ text, call }) {
  const event = (rest) =>
    `data: ${JSON.stringify({ id: 'chatcmpl-1', object: 'chat.completion.chunk', created: 1, model: 'fake', ...rest })}\n\n`
  const delta = (delta, finish_reason = null) => event({ choices: [{ index: 0, delta, finish_reason }] })
  const callDelta = (part) => delta({ tool_calls: [{ index: 0, ...part }] })
  const body = text?.map((content) => delta({ content })) ?? [
    callDelta({ id: call.id, type: 'function', function: { name: call.name, arguments: '' } }),
    ...call.args.map((part) => callDelta({ function: { arguments: part } })),
  ]
  const usage = { prompt_tokens: 10, completion_tokens: 10, total_tokens: 20 }
  const ending = [delta({}, text ? 'stop' : 'tool_calls'), event({ choices: [], usage }), 'data: [DONE]\n\n']
  const encoder = new TextEncoder()
  return [delta({ role: 'assistant' }), ...body, ...ending].map((each) => encoder.encode(each))
}

/** A string in pieces of `size`. */
export const split = (whole, size) =>
  Array.from({ length: Math.ceil(whole.length / size) }, (_, n) => whole.slice(n * size, (n + 1) * size))

/** Answers with the events that `eventsFor` gives, one to a chunk. A function among them is called and awaited. */
export const fakeFetch = (eventsFor) => async (input, init) => {
  // A real fetch builds a Request too, so callers pay alike whether they pass one or not.
  const events = await eventsFor(new Request(input, init))
  let next = 0
  function pull(controller) {
    const event = events[next++]
    if (typeof event === 'function') return Promise.resolve(event()).then(() => pull(controller))
    return event ? controller.enqueue(event) : controller.close()
  }
  const body = new ReadableStream({ pull }, { highWaterMark: 0 })
  return new Response(body, { headers: { 'content-type': 'text/event-stream' } })
}

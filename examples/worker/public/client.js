// As much of an AG-UI client as this page needs. In an app with a bundler, use @ag-ui/client.

async function request(url, init) {
  const response = await fetch(url, init)
  if (response.ok) return response
  const isJson = response.headers.get('content-type')?.includes('json')
  throw new Error(isJson ? (await response.json()).error.message : `The server answered ${response.status}.`)
}

/** A thread's `status`, `messages` and `interrupts`. */
export async function loadThread(threadId) {
  return (await request(`/agent?${new URLSearchParams({ threadId })}`)).json()
}

/** Runs the agent, and yields its events. The server has the history, so `input` holds only what is new. */
export async function* runAgent(threadId, input) {
  const response = await request('/agent', {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ threadId, runId: crypto.randomUUID(), messages: [], ...input }),
  })
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader()
  let rest = ''
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split('\n')
    rest = lines.pop()
    for (const line of lines) if (line.startsWith('data: ')) yield JSON.parse(line.slice('data: '.length))
  }
}

/** Updates a thread with one event. */
export function applyEvent(thread, event) {
  function message(id, role) {
    if (!thread.messages.some((each) => each.id === id)) {
      thread.messages.push({ id, role, subagentRunId: event.subagentRunId })
    }
    return thread.messages.find((each) => each.id === id)
  }

  switch (event.type) {
    case 'RUN_STARTED':
      return Object.assign(thread, { status: 'running', interrupts: [] })
    case 'MESSAGES_SNAPSHOT':
      return Object.assign(thread, { messages: event.messages })
    case 'TEXT_MESSAGE_CONTENT': {
      const said = message(event.messageId, 'assistant')
      return Object.assign(said, { content: (said.content ?? '') + event.delta })
    }
    case 'TOOL_CALL_START': {
      const caller = message(event.parentMessageId, 'assistant')
      const others = (caller.toolCalls ?? []).filter(({ id }) => id !== event.toolCallId)
      const call = { id: event.toolCallId, function: { name: event.toolCallName, arguments: '' } }
      return Object.assign(caller, { toolCalls: [...others, call] })
    }
    case 'TOOL_CALL_ARGS': {
      const call = thread.messages.flatMap((each) => each.toolCalls ?? []).find(({ id }) => id === event.toolCallId)
      return Object.assign(call.function, { arguments: call.function.arguments + event.delta })
    }
    case 'TOOL_CALL_RESULT': {
      const { toolCallId, content, metadata } = event
      return Object.assign(message(event.messageId, 'tool'), { toolCallId, content, metadata })
    }
    case 'RUN_ERROR':
      throw new Error(event.message)
  }
}

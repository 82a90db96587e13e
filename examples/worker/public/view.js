// Text is only ever appended as text nodes, so HTML from a user, a model or a tool is shown and never run.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties)
  node.append(...children.filter(Boolean))
  return node
}

const textOf = (value) => (typeof value === 'string' ? value : JSON.stringify(value))

/** The elements for one agent's messages: the root's, or those of the sub-agent that a call began. */
export function renderMessages(thread, decide, subagentRunId) {
  return thread.messages
    .filter((message) => message.subagentRunId === subagentRunId && ['user', 'assistant'].includes(message.role))
    .flatMap(({ role, content, toolCalls = [] }) => [
      ...(content ? [element('p', { className: role }, textOf(content))] : []),
      ...toolCalls.map((call) => renderCall(thread, decide, call)),
    ])
}

function renderCall(thread, decide, { id, function: { name, arguments: input } }) {
  const result = thread.messages.find(({ toolCallId }) => toolCallId === id)
  const interrupt = thread.interrupts.find(({ toolCallId }) => toolCallId === id)
  const nested = renderMessages(thread, decide, id)
  const isAgent = nested.length > 0
  const unfinished = thread.status === 'running' ? 'running' : 'waiting'
  const state = result ? (result.metadata?.code ?? 'done') : interrupt ? 'needs approval' : unfinished
  const tone = state === 'done' ? 'good' : result ? 'bad' : interrupt ? 'asking' : ''

  return element(
    'section',
    { className: `call ${tone}`, ariaLabel: name },
    element(
      'h2',
      {},
      element('small', {}, isAgent ? 'Agent' : 'Tool'),
      name,
      element('span', { className: 'state' }, state.replace('_', ' ')),
    ),
    // An approval covers the validated input, which may differ from what the model wrote.
    renderFields(interrupt ? JSON.stringify(interrupt.metadata.input) : input),
    isAgent && element('div', { className: 'nested' }, ...nested),
    // A sub-agent's result is its last message, which is already shown.
    result && !(isAgent && state === 'done') && element('footer', {}, renderFields(textOf(result.content))),
    interrupt && renderApproval(interrupt, decide, thread.isBusy),
  )
}

/** A JSON object as a list of its fields, and anything else as it is. */
function renderFields(text) {
  const fields = fieldsOf(text)
  if (!fields) return element('p', {}, text)
  const rows = fields.flatMap(([key, value]) => [element('dt', {}, key), element('dd', {}, textOf(value))])
  return element('dl', {}, ...rows)
}

function fieldsOf(text) {
  try {
    return text.startsWith('{') && Object.entries(JSON.parse(text))
  } catch {
    return false
  }
}

function renderApproval({ id }, decide, disabled) {
  const reason = element('input', { placeholder: 'Reason, if you deny it', ariaLabel: 'Reason', maxLength: 200 })
  const deny = () => decide(id, { approved: false, reason: reason.value || undefined })
  return element(
    'footer',
    { className: 'approval' },
    reason,
    element('button', { disabled, onclick: deny }, 'Deny'),
    element('button', { disabled, className: 'primary', onclick: () => decide(id, { approved: true }) }, 'Approve'),
  )
}

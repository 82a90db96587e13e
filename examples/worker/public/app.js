import { applyEvent, loadThread, runAgent } from './client.js'
import { renderMessages } from './view.js'

// The address holds the thread's id and the server holds the rest, so a reload loses nothing.
if (!location.hash) history.replaceState(null, '', `#${crypto.randomUUID()}`)
addEventListener('hashchange', () => location.reload())
const threadId = location.hash.slice(1)
const thread = { status: 'loading', messages: [], interrupts: [], isBusy: true, error: '' }

const byId = (id) => document.getElementById(id)
const composer = byId('composer')

function render() {
  const { status, error, isBusy } = thread
  const isAtEnd = innerHeight + scrollY >= document.documentElement.scrollHeight - 40
  byId('messages').replaceChildren(...renderMessages(thread, decide))
  byId('welcome').hidden = status !== 'empty' || isBusy
  byId('notice').textContent = error || (status === 'running' ? 'Working…' : '')
  byId('notice').className = error ? 'error' : ''
  byId('carry-on').hidden = isBusy || (status !== 'interrupted' && thread.reason !== 'deadline')
  composer.querySelector('button').disabled = isBusy
  if (isAtEnd) scrollTo(0, document.documentElement.scrollHeight)
}

/** Runs `work`, and shows its failure. */
async function attempt(work) {
  try {
    await work()
  } catch (error) {
    thread.error ||= error.message
  }
}

async function stream(input) {
  for await (const event of runAgent(threadId, input)) {
    if (event.type === 'RUN_STARTED') thread.messages.push(...(input.messages ?? []))
    applyEvent(thread, event)
    render()
  }
}

/** Follows the server's record until the turn rests, as it may be running for a page that has since been reloaded. */
async function catchUp() {
  while (true) {
    Object.assign(thread, { reason: undefined }, await loadThread(threadId))
    render()
    if (thread.status === 'running') await new Promise((resolve) => setTimeout(resolve, 500))
    else if (thread.reason === 'deadline' && !thread.error) await attempt(() => stream({}))
    else return
  }
}

async function sync(input) {
  Object.assign(thread, { isBusy: true, error: '' })
  render()
  if (input) await attempt(() => stream(input))
  await attempt(catchUp)
  thread.isBusy = false
  render()
}

function decide(interruptId, payload) {
  return sync({ resume: [{ interruptId, status: 'resolved', payload }] })
}

async function say(content) {
  const message = { id: crypto.randomUUID(), role: 'user', content }
  composer.reset()
  await sync({ messages: [message] })
  // A message that was refused goes back into the box.
  if (!thread.messages.some(({ id }) => id === message.id)) composer.elements.text.value ||= content
}

composer.addEventListener('submit', (event) => {
  event.preventDefault()
  void say(composer.elements.text.value)
})
byId('suggestion').addEventListener('click', (event) => say(event.target.textContent))
byId('carry-on').addEventListener('click', () => sync({}))
await sync()

// One conversation that uses every way of talking to a busy or paused agent. It also runs inside a Worker.
import { approve, cancel, readThread, regenerate, resume, rewind, run, send, user, watch } from 'pawl'
import type { Runner, Thread } from 'pawl'
import { wake, type Store } from 'pawl/storage'
import { refundAgent, userTexts } from './agents.ts'

/** What `converse` gives on a sound store. */
export const expectedConversation = {
  kept: { text: 'Answer to: Thanks', listedAsPending: 1, woken: 1, outcome: 'Refunded.', payments: 1 },
  steered: { texts: ['Answer to: Also this', 'Answer to: Also this'], watched: 'Answer to: Also this', turns: 1 },
  cancelled: { status: 'stopped', reason: 'cancelled', pending: [] },
  rewound: { messages: ['Refund A', 'Thanks', 'Edited'], answer: 'Answer to: Edited' },
  regenerated: { text: 'In other words.', answers: ['In other words.'] },
  waited: { text: 'Answer to: And this', turnId: 'waiter' },
  amended: { first: 'Not refunded: pending.', outcome: 'Refunded.', amendedInput: { text: 'Half' } },
  interrupted: { status: 'interrupted', code: 'runner', partialText: 'One mom' },
}

const careful = refundAgent({ approval: true })

/** Plays the conversation, with a new handle for each call as separate requests would have, and says what it saw. */
export async function converse(store: Store): Promise<typeof expectedConversation> {
  const labels = { user: 'talkative' }
  const open = (): Thread => store.thread('conversation', { labels })

  async function chatOnWhileAnApprovalWaits() {
    let payments = 0
    const context = { pay: () => ++payments }
    const { pending } = await run(careful, 'Refund A', { thread: open() })
    const { text } = await run(careful, 'Thanks', { thread: open(), whilePaused: 'keep' })
    const listedAsPending = (await store.list({ labels, pending: true })).threads.length
    await send(open(), approve(pending[0].id, { by: 'manager' }))
    const { woken } = await wake(store, ({ thread }) => run(careful, resume(), { thread, context }))
    return {
      text,
      listedAsPending,
      woken,
      outcome: (await readThread(open())).items.at(-1).content,
      payments,
    }
  }

  async function steerAndWatchARunningTurn() {
    let steering, watching
    async function pay(): Promise<void> {
      watching = watchedText(open())
      steering = run(careful, 'Also this', { thread: open(), caller: 'u1', whileBusy: 'steer' })
      await untilInputIsStored(open())
    }
    const first = await run(refundAgent(), 'Refund B', {
      thread: open(),
      turnId: 'b',
      caller: 'u1',
      context: { pay },
    })
    const results = [first, await steering]
    const turns = new Set(results.map(({ turnId }) => turnId)).size
    return { texts: results.map(({ text }) => text), watched: await watching, turns }
  }

  async function cancelAPausedTurn() {
    await run(careful, 'Refund C', { thread: open(), turnId: 'c' })
    await send(open(), cancel(), { turnId: 'c' })
    await wake(store, ({ thread }) => run(careful, resume(), { thread }))
    const { status, reason, pending } = await readThread(open())
    return { status, reason, pending }
  }

  async function editAnEarlierMessage() {
    const { text } = await run(careful, [rewind('b'), user('Edited')], { thread: open() })
    return { messages: userTexts((await readThread(open())).items), answer: text }
  }

  async function regenerateTheLastAnswer() {
    const runner: Runner = async () => ({ items: [{ type: 'message', role: 'assistant', content: 'In other words.' }] })
    const { text } = await run(refundAgent({}, runner), regenerate(), { thread: open() })
    const { items } = await readThread(open())
    const answers = items.slice(items.findLastIndex(({ role }) => role === 'user') + 1).map(({ content }) => content)
    return { text, answers }
  }

  async function waitForARunningTurn() {
    let waiting
    async function pay(): Promise<void> {
      waiting = run(careful, 'And this', { thread: open(), turnId: 'waiter', whileBusy: 'wait' })
      await untilInputIsStored(open())
    }
    await run(refundAgent(), 'Refund D', { thread: open(), context: { pay } })
    const { text, turnId } = await waiting
    return { text, turnId }
  }

  async function amendABackgroundCall() {
    const agent = refundAgent({ approval: true, background: true })
    const first = await run(agent, 'Refund E', { thread: open() })
    const { text } = await run(agent, approve(first.pending[0].id, { input: { text: 'Half' } }), {
      thread: open(),
    })
    const { amendedInput } = (await readThread(open())).decisions.at(-1)
    return { first: first.text, outcome: text, amendedInput }
  }

  async function failInMidAnswer() {
    const runner: Runner = async ({ emit }) => {
      emit({ type: 'text.delta', delta: 'One mom' })
      throw new Error('The connection was lost.')
    }
    await Promise.allSettled([run(refundAgent({}, runner), 'Hello', { thread: open() })])
    const { status, error, partialText } = await readThread(open())
    return { status, code: error?.code, partialText }
  }

  return {
    kept: await chatOnWhileAnApprovalWaits(),
    steered: await steerAndWatchARunningTurn(),
    cancelled: await cancelAPausedTurn(),
    rewound: await editAnEarlierMessage(),
    regenerated: await regenerateTheLastAnswer(),
    waited: await waitForARunningTurn(),
    amended: await amendABackgroundCall(),
    interrupted: await failInMidAnswer(),
  }
}

async function untilInputIsStored(thread: Thread): Promise<void> {
  while ((await readThread(thread)).inbox.length === 0) await new Promise((done) => setTimeout(done, 10))
}

async function watchedText(thread: Thread): Promise<string> {
  let text = ''
  for await (const event of watch(thread)) if (event.type === 'text.delta') text += event.delta
  return text
}

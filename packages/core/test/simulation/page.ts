import { PawlError, type Agent, type Decision, type RunOptions, type Thread } from 'pawl'
import { aguiHandler, uiMessageHandler } from 'pawl/http'
import type { Delivery } from './deliver.ts'
import { check, count, note, type Process, type World } from './world.ts'

/** Posts a delivery to a handler, as a page would, and reads the response to its end. Gives whether it was answered. */
export async function post(world: World, process: Process, agent: Agent, thread: Thread, options: RunOptions) {
  const { delivery, deadline, controller } = process
  const { leaseMs, whileBusy, whilePaused, caller, context, contextFor } = options
  const handler = (world.page === 'ui' ? uiMessageHandler : aguiHandler)(agent, {
    thread: () => thread,
    caller: () => caller!,
    contextFor,
    context: context && (() => context),
    canDecide: () => !delivery.page?.lacksRight && { by: 'manager', amend: true },
    timeLimitMs: deadline && deadline - process.startedAt,
    leaseMs,
    whileBusy,
    whilePaused,
    onError(error) {
      const isKnown = error instanceof PawlError || String(error).includes('simulated')
      check(world, 'errors', isKnown, `the handler of ${process.name} meets ${Object(error).stack}`)
    },
  })
  const body = JSON.stringify(bodyOf(world, delivery))
  const response = await handler(new Request('http://127.0.0.1/', { method: 'POST', body, signal: controller.signal }))
  const text = await response.text()
  count(world, `the ${world.page} handler answers ${response.status}`)
  note(world, text.slice(-300))
  return response.ok && !/"type":"(error|RUN_ERROR)"/.test(text)
}

function bodyOf({ page: protocol }: World, { message, decisions = [], cancel, page }: Delivery): object {
  if (cancel) return { threadId: 'thread', cancel: true, messageId: cancel.turnId }
  const said = message ? [...page!.unanswered, message] : []
  if (protocol === 'agui') {
    const messages = said.map(({ turnId, text }) => ({ id: turnId, role: 'user', content: text }))
    const resume = decisions.map((each) => ({ interruptId: each.id, status: 'resolved', payload: payloadOf(each) }))
    return { threadId: 'thread', runId: 'run', messages, resume }
  }
  const messages = said.map(({ turnId, text }) => ({ id: turnId, role: 'user', parts: [{ type: 'text', text }] }))
  const parts = decisions.map((each) => ({
    type: 'dynamic-tool',
    state: 'approval-responded',
    approval: { id: each.id, approved: each.type === 'approve' },
  }))
  const editedArgs = Object.fromEntries(decisions.map((each) => [each.id, Object(each).amendedInput]))
  return { id: 'thread', messages: message ? messages : [{ id: 'reply', role: 'assistant', parts }], editedArgs }
}

function payloadOf(decision: Decision): unknown {
  return { approved: decision.type === 'approve', editedArgs: Object(decision).amendedInput }
}

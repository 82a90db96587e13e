import { answer, approve, deny, type Decision, type PendingRequest } from 'pawl'
import * as v from 'valibot'
import { checkSent, malformed, Refusal } from './failures.ts'
import type { Identity } from './identity.ts'
import { isWithinDepth, maxDepth } from './nesting.ts'
import type { Permission } from './options.ts'
import type { Reply } from './protocol.ts'
import type { ThreadRecord } from './record.ts'
import { screenedOutput, screenedValue, stringsIn } from './screening.ts'
import type { Visit } from './visit.ts'

// Strict, so that a client which sends its edits under another name is not left thinking that they ran.
const verdictSchema = v.strictObject({
  approved: v.boolean(),
  reason: v.nullish(v.string()),
  editedArgs: v.optional(v.unknown()),
})

/** Checks a client's replies against the log and against `canDecide`, and gives the decisions among them. */
export async function decisionsOf(replies: Reply[], visit: Visit, identity: Identity): Promise<Decision[]> {
  const given = new Map<string, [Decision, PendingRequest]>()
  for (const reply of replies) {
    const request = await findRequest(reply, visit)
    if (!request) continue
    const decision = toDecision(reply, request, await authorize(request, visit))
    // A body can name one request thousands of times, and a guard may cost a model call, so it is asked about one.
    const [first = decision] = given.get(request.id) ?? []
    if (essenceOf(first) !== essenceOf(decision))
      throw new Refusal(400, 'decision', 'One request is decided in two ways.')
    given.set(request.id, [first, request])
  }
  const decisions: Decision[] = []
  for (const [decision, request] of given.values()) decisions.push(await guarded(decision, request, visit, identity))
  return decisions
}

function essenceOf(decision: Decision): string {
  return JSON.stringify({ ...decision, reason: undefined })
}

async function findRequest(reply: Reply, { reader }: Visit): Promise<PendingRequest | undefined> {
  // Clients repeat old outputs and cancellations, which decide nothing. A verdict must name a real request.
  const isVerdict = reply.type === 'resolve'
  const request = requestFor(reply, await reader.find((record) => !isVerdict || requestFor(reply, record)))
  if (request || !isVerdict) return request
  throw new Refusal(400, 'decision', 'The thread has no open request with that id. Reload its history.')
}

/** A decision as the agent's input guards leave it. What the page has written in it is stored, and a model reads it. */
async function guarded(decision: Decision, request: PendingRequest, visit: Visit, sender: Identity): Promise<Decision> {
  const { id, by } = decision
  // The guards belong to the turn, so they get its caller's context if the handler can make that.
  const identity = sender.contextFor ? { ...sender, caller: request.caller } : sender
  if (decision.type === 'approve') {
    await checkCorrection(decision.amendedInput, request, visit, identity)
    return decision
  }
  if (decision.type === 'deny') {
    if (!decision.reason) return decision
    const reason = await screenedValue(decision.reason, visit, identity)
    return deny(id, 'blocked' in reason ? reason.blocked : reason.value, { by })
  }
  const output = await screenedOutput(decision.output, visit, identity)
  if ('value' in output) return { ...decision, output: output.value }
  // A person can answer again in other words. A page's tool cannot, and its turn must go on.
  if (request.client) return deny(id, output.blocked, { by })
  throw new Refusal(400, 'decision', output.blocked)
}

/** A call runs with exactly what was approved, so a correction that a guard would change is refused too. */
async function checkCorrection(
  input: unknown,
  request: PendingRequest,
  visit: Visit,
  identity: Identity,
): Promise<void> {
  const fromModel = new Set(stringsIn(request.input))
  const written = stringsIn(input).filter((text) => !fromModel.has(text))
  if (written.length === 0) return
  const checked = await screenedValue(written, visit, identity)
  if ('blocked' in checked) throw new Refusal(400, 'decision', checked.blocked)
  const changed = checked.value.find((text, at) => text !== written[at])
  if (changed === undefined) return
  throw new Refusal(400, 'decision', `A guard would change the correction to "${changed}". Write it in another way.`)
}

/** Whether a decision in the inbox says the same as the reply. */
export function isSentAlready(reply: Reply, { inbox }: ThreadRecord): boolean {
  if (reply.type !== 'resolve') return false
  const sent = inbox.flatMap(({ input }) => input).find((input): input is Decision => Object(input).id === reply.id)
  const isSame = (stored: unknown, given: unknown): boolean =>
    JSON.stringify(stored) === JSON.stringify(checkDepth(given))
  const { approved, editedArgs } = Object(reply.payload)
  if (sent?.type === 'answer') return isSame(sent.output, reply.payload)
  if (sent?.type === 'approve') return approved === true && isSame(sent.amendedInput, editedArgs)
  return sent?.type === 'deny' && approved === false
}

/** `whilePaused: 'refuse'` keeps a client from closing requests by typing. A Stop or an edit is no way around that. */
export async function authorizeClosing(requests: PendingRequest[], visit: Visit): Promise<void> {
  if (visit.options.whilePaused !== 'refuse') return
  for (const request of requests) await authorize(request, visit)
}

/** Refuses the HTTP request unless its client may decide `request`. */
async function authorize(request: PendingRequest, { audience, options, caller }: Visit): Promise<Permission> {
  // A client tool is there to be answered by the page of whoever's turn called it.
  if (request.client && (request.caller === undefined || request.caller === (await caller()))) return {}
  const permission = await audience.permission(request)
  if (permission) return permission
  if (options.canDecide) throw new Refusal(403, 'forbidden', 'You may not decide this request.')
  throw new Refusal(403, 'forbidden', 'No client may decide a request, as the handler has no canDecide.')
}

function requestFor(reply: Reply, { pending, decisions }: ThreadRecord): PendingRequest | undefined {
  if (reply.type === 'output') {
    const request = pending.find(({ kind, toolCallId }) => kind === 'answer' && toolCallId === reply.toolCallId)
    return reply.isForClientTool && !request?.client ? undefined : request
  }
  const open = pending.find(({ id }) => id === reply.id)
  if (reply.type === 'resolve') return open ?? decisions.find(({ id }) => id === reply.id)?.request
  // AG-UI's client must cancel its interrupts just to run again, which must not deny what was kept in the background.
  return open && !open.background && (open.expiresAt ?? Infinity) > Date.now() ? open : undefined
}

function toDecision(reply: Reply, { id, kind }: PendingRequest, { by, amend }: Permission): Decision {
  if (reply.type === 'cancel') return deny(id, undefined, { by })
  if (reply.type === 'output') {
    return reply.error === undefined ? answer(id, checkDepth(reply.output), { by }) : deny(id, reply.error, { by })
  }
  if (kind === 'answer') return answer(id, checkDepth(reply.payload), { by })
  const { approved, reason, editedArgs } = checkSent('The reply to an approval', verdictSchema, reply.payload)
  if (!approved) return deny(id, reason ?? undefined, { by })
  if (editedArgs === undefined) return approve(id, { by })
  if (!amend) throw malformed('You may approve this call only as it is. Leave out "editedArgs", or deny the call.')
  return approve(id, { by, input: checkDepth(editedArgs) })
}

function checkDepth(value: unknown): unknown {
  if (!isWithinDepth(value)) throw malformed(`The answer is nested more than ${maxDepth} levels deep.`)
  return value
}

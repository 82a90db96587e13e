import { answer, approve, deny, resume, user } from 'pawl'
import type { AgentInput, Decision, PendingRequest, ThreadView } from 'pawl'
import * as v from 'valibot'
import { checkSent, malformed, Refusal } from './failures.ts'
import type { Reply, Submission } from './protocol.ts'

/** What to give `run`. */
export interface Intent {
  input: AgentInput | AgentInput[]
  turnId?: string
}

/** `canDecide`, for one HTTP request. */
export type Permit = (pending: PendingRequest) => unknown

const maxDepth = 100

// Strict, so that a client which edits the arguments is not left thinking that its version ran.
const verdictSchema = v.strictObject({ approved: v.boolean(), reason: v.nullish(v.string()) })

/** Works out from the log what a POST asks for: a new turn, decisions, or to carry a turn on. */
export async function intentOf({ message, replies }: Submission, view: ThreadView, permit: Permit): Promise<Intent> {
  const turn = view.turns.find(({ turnId }) => turnId === message?.id)
  const isNewMessage = !turn && message?.isAnswered === false
  const permissions = new Map<string, { by?: string }>()
  const decisions: Decision[] = []
  for (const reply of replies) {
    // AG-UI's client must cancel its interrupts before it can send a message, which closes them anyway.
    const request = isNewMessage && reply.type === 'cancel' ? undefined : requestFor(reply, view)
    if (!request) continue
    const decision = toDecision(reply, request)
    // `canDecide` may cost a query, and a body can name one request thousands of times.
    if (!permissions.has(request.id)) permissions.set(request.id, await authorize(request, permit))
    decisions.push({ ...decision, ...permissions.get(request.id) })
  }

  if (decisions.length > 0) {
    if (isNewMessage) throw malformed('A new message would close the turn that is being decided. Send it afterwards.')
    return { input: decisions }
  }
  // With the message, `run` can tell a retry from an edit. A turn that the server began may have had more input.
  const isRetry = turn?.input.length === 1 && !message?.isAnswered
  // A message with an answer is the client's history, even under an id that the log lacks, and must not run again.
  if (message && (isNewMessage || isRetry || view.status === 'empty')) {
    return { input: user(message.content), turnId: message.id }
  }
  if (view.status === 'empty') throw malformed('There is no user message, and no turn to carry on.')
  return { input: resume(), turnId: turn?.turnId }
}

/** The request that a reply decides, if any. Clients repeat old outputs and cancellations, which decide nothing. */
function requestFor(reply: Reply, { pending, decisions }: ThreadView): PendingRequest | undefined {
  if (reply.type === 'output') {
    return pending.find(({ kind, toolCallId }) => kind === 'answer' && toolCallId === reply.toolCallId)
  }
  const open = pending.find(({ id }) => id === reply.id)
  if (reply.type === 'cancel') return (open?.expiresAt ?? Infinity) > Date.now() ? open : undefined
  const request = open ?? decisions.find(({ id }) => id === reply.id)?.request
  if (request) return request
  throw new Refusal(400, 'decision', 'The thread has no open request with that id. Reload its history.')
}

function toDecision(reply: Reply, { id, kind }: PendingRequest): Decision {
  if (reply.type === 'cancel') return deny(id)
  if (reply.type === 'output') return reply.error === undefined ? toAnswer(id, reply.output) : deny(id, reply.error)
  if (kind === 'answer') return toAnswer(id, reply.payload)
  const { approved, reason } = checkSent('The reply to an approval', verdictSchema, reply.payload)
  return approved ? approve(id) : deny(id, reason ?? undefined)
}

function toAnswer(id: string, output: unknown): Decision {
  if (isDeeperThan(maxDepth, output)) throw malformed(`The answer is nested more than ${maxDepth} levels deep.`)
  return answer(id, output)
}

function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false
  return levels === 0 || Object.values(value).some((field) => isDeeperThan(levels - 1, field))
}

async function authorize(request: PendingRequest, permit: Permit): Promise<{ by?: string }> {
  const verdict = await permit(request)
  if (verdict === true) return {}
  if (v.is(v.object({ by: v.string() }), verdict)) return { by: verdict.by }
  throw new Refusal(403, 'forbidden', 'You may not decide this request.')
}

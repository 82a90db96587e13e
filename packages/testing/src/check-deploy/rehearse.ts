import {
  answer,
  approve,
  deny,
  readThread,
  resume,
  run,
  send,
  type Agent,
  type AgentPlugin,
  type Decision,
  type Entry,
  type PendingRequest,
  type Thread,
  type ThreadView,
  type ToolErrorCode,
} from 'pawl'

/** Why some waiting work would fail. */
export type Problem = {
  /** The tool whose call would fail. It is absent if the thread as a whole is at fault and no request waits. */
  toolName?: string
  message: string
}

/** Who carries the work on. */
export interface RehearsalOptions {
  agent: Agent
  contextFor(caller: string | undefined, info: { threadId: string }): unknown
}

/** What has happened in a rehearsal. */
interface Rehearsal {
  /** By the id of the call. */
  failures: Map<string, Problem>
  /** The ids of the calls that were taken as far as they can go, and of those above them. */
  settled: Set<string>
}

/** These would happen whatever was deployed. */
const unrelatedCodes: readonly ToolErrorCode[] = ['denied', 'expired', 'outcome_unknown']

/** Decides `requests` on a throwaway thread, and has the real `run` take its work up to each effect and model call. */
export async function rehearse(
  thread: Thread,
  requests: readonly PendingRequest[],
  { agent, contextFor }: RehearsalOptions,
): Promise<Rehearsal> {
  const view = await readThread(thread)
  const rehearsal: Rehearsal = { failures: new Map(), settled: new Set() }
  const plugin = standIn(view, rehearsal)
  const innerIds = new Set(view.turns.flatMap(({ innerCalls = [] }) => innerCalls.map(({ call }) => call.id)))
  const stored = await thread.read()
  for (const request of requests) await send(thread, decisionOn(request, innerIds.has(request.toolCallId)))

  // A run does the work of one caller, so it may take several. One that only refuses a decision has got further too.
  let before: { settled: number; queued: number }
  let now = await readThread(thread)
  do {
    before = { settled: rehearsal.settled.size, queued: now.inbox.length }
    await run(agent, resume(), { thread, contextFor, '~rehearsal': plugin }).catch((error: Error) => {
      // What goes wrong after a stand-in has answered may be the fault of its answer.
      if (rehearsal.settled.size === before.settled) blameThread(requests, error.message, rehearsal)
    })
    now = await readThread(thread)
  } while (now.dueAt !== undefined && (rehearsal.settled.size > before.settled || now.inbox.length < before.queued))

  const written = await thread.read(stored.length)
  blameRefusals(stored, written, now.pending, rehearsal)
  blamePutOff(view, written, rehearsal)
  return rehearsal
}

/** Some calls neither go on nor fail, and are left to be tried again. */
function blamePutOff(view: ThreadView, written: readonly Entry[], { failures, settled }: Rehearsal): void {
  const names = new Map<unknown, string>(callsIn(view).map(({ call }) => [call.id, call.name]))
  // An error that would end a turn's run is only a warning when it meets a call in the background.
  const errors = written.flatMap(({ code, message }) => (code === 'background_failed' ? String(message) : []))
  for (const { type, callId, retry } of written) {
    const [id, toolName] = [String(callId), names.get(callId)]
    if (toolName === undefined) continue
    // While a plugin cannot list its tools, a call to a missing one waits, and whether it still exists is not known.
    if (type === 'postpone') {
      const message = `"${toolName}" could not be checked, as some of the agent's tools cannot be reached from here.`
      failures.set(id, { toolName, message })
    }
    if (type !== 'background' || !retry || settled.has(id) || failures.has(id)) continue
    const message = errors.find((error) => error.startsWith(`"${toolName}"`)) ?? errors[0]
    if (message) failures.set(id, { toolName, message })
  }
}

function callsIn({ turns }: ThreadView): ThreadView['turns'][number]['steps'][number]['calls'] {
  return turns.flatMap(({ steps, innerCalls = [] }) => [...steps.flatMap(({ calls }) => calls), ...innerCalls])
}

/**
 * Nobody knows what the answer to a question will be. One that a tool's schema refuses still shows that the tool is
 * there, and a denial is enough to make a durable tool replay up to its question.
 */
function decisionOn({ id, kind }: PendingRequest, isInner: boolean): Decision {
  if (kind === 'approval') return approve(id)
  return isInner ? deny(id) : answer(id, null)
}

function blameThread(requests: readonly PendingRequest[], message: string, { failures, settled }: Rehearsal): void {
  const untried = requests.filter(({ toolCallId }) => !settled.has(toolCallId))
  for (const { toolCallId, toolName } of untried) failures.set(toolCallId, { toolName, message })
  if (settled.size === 0 && untried.length === 0) failures.set('', { message })
}

/** A correction or an answer that somebody has sent is dropped if a schema refuses it, and its request opens again. */
function blameRefusals(
  stored: readonly Entry[],
  written: readonly Entry[],
  reopened: readonly PendingRequest[],
  { failures }: Rehearsal,
): void {
  for (const { id, problem } of written.filter(({ type }) => type === 'withdraw')) {
    const sent = stored.find((entry) => entry.type === 'input' && entry.id === id)?.decision as Decision | undefined
    const request = reopened.find((each) => each.id === sent?.id)
    const message = `${problem} The request would have to be decided again.`
    if (request) failures.set(request.toolCallId, { toolName: request.toolName, message })
  }
}

/** Answers in the place of every tool and model, and notes the calls that fail before they get that far. */
function standIn({ turns, pending }: ThreadView, { failures, settled }: Rehearsal): AgentPlugin {
  // A sub-agent or a durable tool that has begun has no effect of its own, and leads to the calls that wait.
  const parts = turns.flatMap(({ subAgents, innerCalls = [] }) => [...subAgents, ...innerCalls])
  const begun = new Set(parts.map(({ path }) => path.at(-1)))
  const settle = (ids: readonly string[]): void => ids.forEach((id) => settled.add(id))

  return {
    name: 'checkDeploy',
    wrapTool(_call, next, { toolCallId, path }) {
      if (begun.has(toolCallId)) return next()
      settle([...path, toolCallId])
      // A durable tool cannot catch this code, so none of its own code runs on a made-up result.
      return { ok: false, code: 'outcome_unknown', error: 'It was not run.' }
    },
    wrapRunner(_request, _next, { path, turnId }) {
      settle([...path, turnId])
      // A sub-agent that answered would have its `toOutput` called.
      if (path.length > 0) throw new Error('No model was called.')
      return { items: [{ type: 'message', role: 'assistant', content: 'No model was called.' }] }
    },
    onEvent(event) {
      if (event.type !== 'tool.result' || settled.has(event.toolCallId)) return
      const { toolCallId, toolName, path, result } = event
      if (result.ok) return settle([toolCallId])
      if (result.code === 'cancelled' || result.code === 'pending') return
      settle([...path, toolCallId])
      if (unrelatedCodes.includes(result.code)) return
      const beneath = pending.filter((request) => request.path.includes(toolCallId))
      settle(beneath.map((request) => request.toolCallId))
      const lost = beneath.map((request) => ` The request for "${request.toolName}" would be lost with it.`)
      failures.set(toolCallId, { toolName, message: result.error + [...new Set(lost)].join('') })
    },
  }
}

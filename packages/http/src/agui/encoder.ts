import type { PendingRequest } from 'pawl'
import type { Failure } from '../failures.ts'
import type { Retraction, Update } from '../narrator.ts'
import type { Encoder, Setting, Standing } from '../protocol.ts'
import { resultFields } from './content.ts'
import { backgroundField, isInterrupt, toInterrupt } from './interrupts.ts'
import { activitiesOf, messageIdOf, type Message } from './messages.ts'
import { holdBackCalls } from './others-calls.ts'
import type { RunInput } from './request.ts'
import { snapshotOf, withReasoningCleared } from './snapshot.ts'

/** An event of the AG-UI protocol. */
export type AguiEvent = { type: string; [field: string]: unknown }

type UpdateOf<Type> = Extract<Update, { type: Type }>
type BlockUpdate = Extract<Update, { kind: string }>
type CallUpdate = UpdateOf<'tool.delta' | 'tool.call'>

const protocolVersion = '1.0'

/** Writes one run. The run of a sub-agent or of a durable tool has the id of the call that began it. */
export function createEncoder(input: RunInput, setting: Setting): Encoder<AguiEvent> {
  const { threadId, runId, held } = input
  /** The tool's name for each call that the client has been shown. */
  const names = new Map<string, string>()
  const activeSubAgents = new Set<string>()
  const streamedArguments = new Map<string, string>()
  /** The metadata for the end of each text message that is open. */
  const openTexts = new Map<string, object | undefined>()
  const othersCalls = holdBackCalls(setting.othersTools ? [...setting.othersTools, ...input.ownTools] : [])
  let told: Update[] = []
  /** Where each data part is in `told`, by its message's id. */
  let dataPlaces = new Map<string, number>()

  const update = (each: Update): AguiEvent[] => othersCalls.pass(each).flatMap(tell)

  function tell(each: Update): AguiEvent[] {
    remember(each)
    const events = eventsOf(each)
    const subagentRunId = each.path.at(-1)
    if (subagentRunId === undefined || events.length === 0) return events
    return [...startSubAgents(each), ...events.map((event) => ({ subagentRunId, ...event }))]
  }

  /** A snapshot needs a block's text, not its pieces, and keeping each piece would make a long answer costly. */
  function remember(each: Update): void {
    const last = told.at(-1)
    const isContinued = each.type === 'delta' && last?.type === 'delta' && last.stepId === each.stepId
    if (isContinued) last.delta += each.delta
    else if (each.type !== 'data') told.push(each)
    else {
      const place = dataPlaces.get(messageIdOf(each)) ?? told.length
      dataPlaces.set(messageIdOf(each), place)
      told[place] = each
    }
  }

  function rememberOnly(updates: Update[]): void {
    told = updates
    dataPlaces = new Map(told.flatMap((each, place) => (each.type === 'data' ? [[messageIdOf(each), place]] : [])))
  }

  function startSubAgents({ path, agent }: Update): AguiEvent[] {
    return path.flatMap((id, depth) => {
      if (activeSubAgents.has(id)) return []
      activeSubAgents.add(id)
      const name = (id === path.at(-1) && agent) || (names.get(id) ?? 'agent')
      const parents = { parentToolCallId: id, parentSubagentRunId: path[depth - 1] }
      return { type: 'SUBAGENT_STARTED', subagentRunId: id, name, ...parents }
    })
  }

  function eventsOf(each: Update): AguiEvent[] {
    switch (each.type) {
      case 'input':
        return []
      case 'data':
      case 'files':
        return activitiesOf(each).map(({ id, ...activity }) => ({
          type: 'ACTIVITY_SNAPSHOT',
          messageId: id,
          ...activity,
        }))
      case 'sources':
        return sourceEvents(each)
      case 'tool.delta':
      case 'tool.call':
        return callEvents(each)
      case 'tool.progress': {
        const { toolCallId, toolName, data } = each
        return [{ type: 'CUSTOM', name: 'tool.progress', value: { toolCallId, toolName, data } }]
      }
      case 'tool.result':
        return resultEvents(each)
      default:
        return each.kind === 'text' ? textEvents(each) : reasoningEvents(each)
    }
  }

  function textEvents(each: BlockUpdate): AguiEvent[] {
    const { stepId: messageId, agent } = each
    if (each.type === 'delta') return [{ type: 'TEXT_MESSAGE_CONTENT', messageId, delta: each.delta }]
    if (each.type === 'open') {
      openTexts.set(messageId, undefined)
      return [{ type: 'TEXT_MESSAGE_START', messageId, role: 'assistant', name: agent }]
    }
    const metadata = each.isCut ? { cutShort: true } : openTexts.get(messageId)
    openTexts.delete(messageId)
    return [{ type: 'TEXT_MESSAGE_END', messageId, metadata }]
  }

  /** The protocol has no source parts, so sources are metadata of the step's message, set by the event that ends it. */
  function sourceEvents(each: UpdateOf<'sources'>): AguiEvent[] {
    const { stepId: messageId, sources, agent } = each
    if (openTexts.has(messageId)) {
      openTexts.set(messageId, { sources })
      return []
    }
    return [
      { type: 'TEXT_MESSAGE_START', messageId, role: 'assistant', name: agent },
      { type: 'TEXT_MESSAGE_END', messageId, metadata: { sources } },
    ]
  }

  function callEvents(each: CallUpdate): AguiEvent[] {
    const { toolCallId, toolName, stepId } = each
    const start = { type: 'TOOL_CALL_START', toolCallId, toolCallName: toolName, parentMessageId: stepId }
    const end = { type: 'TOOL_CALL_END', toolCallId }
    const args = (delta: string): AguiEvent[] => (delta ? [{ type: 'TOOL_CALL_ARGS', toolCallId, delta }] : [])
    const sent = streamedArguments.get(toolCallId)
    const opening = sent === undefined ? [start] : []
    if (each.type === 'tool.delta') {
      streamedArguments.set(toolCallId, (sent ?? '') + each.delta)
      return [...opening, ...args(each.delta)]
    }
    names.set(toolCallId, toolName)
    streamedArguments.delete(toolCallId)
    // A runner may rewrite the arguments that it streamed. Starting the call again replaces them.
    if (sent && !each.arguments.startsWith(sent)) return [end, start, ...args(each.arguments), end]
    return [...opening, ...args(each.arguments.slice(sent?.length)), end]
  }

  function resultEvents(each: UpdateOf<'tool.result'>): AguiEvent[] {
    const { toolCallId, result, isShown } = each
    const event = {
      type: 'TOOL_CALL_RESULT',
      messageId: messageIdOf(each),
      toolCallId,
      role: 'tool',
      ...resultFields(result),
    }
    const events = isShown || names.has(toolCallId) ? [event] : []
    if (!activeSubAgents.delete(toolCallId)) return events
    const { ok, error: message, code } = result
    const ending = ok ? { type: 'SUBAGENT_FINISHED' } : { type: 'SUBAGENT_ERROR', message, code }
    return [{ ...ending, subagentRunId: toolCallId }, ...events]
  }

  function endStreamingCalls(): AguiEvent[] {
    const ids = [...streamedArguments.keys()]
    streamedArguments.clear()
    return ids.map((toolCallId) => ({ type: 'TOOL_CALL_END', toolCallId }))
  }

  async function snapshot(reasoningIds: string[]): Promise<AguiEvent> {
    const messages = withReasoningCleared(await snapshotOf(setting, told, held), reasoningIds)
    return { type: 'MESSAGES_SNAPSHOT', messages: othersCalls.hideIn(messages as Message[]) }
  }

  async function begin(stored: Update[]): Promise<AguiEvent[]> {
    const started = { type: 'RUN_STARTED', threadId, runId, protocolVersion }
    // A client whose messages end with the turn's own has none of the answer, and is sent it as it first was.
    // Any other may hold text that was cut off and never stored, which only a snapshot can take back.
    const hasNoAnswer = held.at(-1)?.id === setting.messageId && input.replies.length === 0
    const isNewTurn = !setting.exchange && input.action !== 'regenerate'
    if (isNewTurn || hasNoAnswer) return [started, ...stored.flatMap(update)]
    rememberOnly(stored.flatMap(othersCalls.pass))
    for (const each of told) if (each.type === 'tool.call') names.set(each.toolCallId, each.toolName)
    const heldReasoning = held.flatMap(({ role, id }) => (role === 'reasoning' && typeof id === 'string' ? id : []))
    return [started, await snapshot(heldReasoning.filter((id) => id.startsWith(`${setting.turnId}:`)))]
  }

  async function retract({ stepId }: Retraction): Promise<AguiEvent[]> {
    const hasReasoned = told.some((each) => messageIdOf(each) === `${stepId}:reasoning`)
    rememberOnly(told.filter((each) => each.stepId !== stepId))
    // The snapshot lacks the calls that other agents are still writing, so those start again when they are whole.
    return [...endStreamingCalls(), await snapshot(hasReasoned ? [`${stepId}:reasoning`] : [])]
  }

  /** A client can run only a call that it has been sent, even if the sub-agent that made it is hidden. */
  function hiddenCallEvents({ toolCallId, toolName, input: args }: PendingRequest): AguiEvent[] {
    if (names.has(toolCallId)) return []
    const place = { path: [], stepId: `${toolCallId}:call`, agent: undefined, turnId: setting.turnId }
    return callEvents({ ...place, type: 'tool.call', toolCallId, toolName, arguments: JSON.stringify(args) })
  }

  function end({ pending, ...ending }: Standing): AguiEvent[] {
    // The client must answer every interrupt before it runs again, which would keep it from carrying on.
    const waiting = ending.reason === 'pending' ? pending.filter(isInterrupt) : []
    // Only the client whose request runs the turn is asked to run a tool.
    const forClient = setting.othersTools ? [] : pending.filter(({ client }) => client)
    const suspend = (subagentRunId: string): AguiEvent => {
      const interruptIds = waiting.filter(({ path }) => path.at(-1) === subagentRunId).map(({ id }) => id)
      return { type: 'SUBAGENT_FINISHED', subagentRunId, outcome: { type: 'suspended', interruptIds } }
    }
    const outcome =
      waiting.length > 0
        ? {
            type: 'interrupt',
            interrupts: waiting.map((request) => toInterrupt(request, input.isTanStack ? runId : undefined)),
          }
        : {
            type: ending.reason === 'cancelled' ? 'cancelled' : 'success',
            ...(forClient.length > 0 && { pendingToolCallIds: forClient.map(({ toolCallId }) => toolCallId) }),
          }
    return [
      ...endStreamingCalls(),
      ...forClient.flatMap(hiddenCallEvents),
      ...[...activeSubAgents].reverse().map(suspend),
      { type: 'RUN_FINISHED', threadId, runId, outcome, result: { ...ending, ...backgroundField(pending) } },
    ]
  }

  function fail({ code, message, retryable }: Failure): AguiEvent[] {
    return [{ type: 'RUN_ERROR', code, message, ...(retryable && { metadata: { retryable } }) }]
  }

  return { begin, update, retract, end, fail }
}

function reasoningEvents(each: BlockUpdate): AguiEvent[] {
  const messageId = messageIdOf(each)
  if (each.type === 'delta') return [{ type: 'REASONING_MESSAGE_CONTENT', messageId, delta: each.delta }]
  if (each.type === 'open') {
    return [
      { type: 'REASONING_START', messageId },
      { type: 'REASONING_MESSAGE_START', messageId, role: 'reasoning' },
    ]
  }
  return [
    { type: 'REASONING_MESSAGE_END', messageId },
    { type: 'REASONING_END', messageId },
  ]
}

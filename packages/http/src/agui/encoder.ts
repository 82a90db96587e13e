import type { PendingRequest } from 'pawl'
import type { Encoder, Standing } from '../protocol.ts'
import type { Update } from '../updates.ts'
import { resultFields } from './content.ts'

/** An event of the AG-UI protocol. */
export type AguiEvent = { type: string; [field: string]: unknown }

type CallUpdate = Extract<Update, { type: 'tool.delta' | 'tool.call' }>

const blockEvents = {
  text: { open: ['TEXT_MESSAGE_START'], delta: ['TEXT_MESSAGE_CONTENT'], close: ['TEXT_MESSAGE_END'] },
  reasoning: {
    open: ['REASONING_START', 'REASONING_MESSAGE_START'],
    delta: ['REASONING_MESSAGE_CONTENT'],
    close: ['REASONING_MESSAGE_END', 'REASONING_END'],
  },
}

const verdictSchema = {
  type: 'object',
  properties: { approved: { type: 'boolean' }, reason: { type: 'string' } },
  required: ['approved'],
}

/** The id of the message that an update belongs to. A step's text and calls share one. */
export function messageIdOf(update: Update): string {
  if (update.type === 'tool.result') return `${update.toolCallId}:result`
  return 'kind' in update && update.kind === 'reasoning' ? `${update.stepId}:reasoning` : update.stepId
}

/** A pending request as an interrupt. `metadata.input` is the validated input, which is what an approval covers. */
export function toInterrupt({ id, kind, toolCallId, toolName, input, path, expiresAt }: PendingRequest): object {
  return {
    id,
    toolCallId,
    subagentRunId: path.at(-1),
    ...(kind === 'approval'
      ? { reason: 'tool_call', message: `Allow ${toolName}?`, responseSchema: verdictSchema }
      : { reason: 'input_required', message: `Supply the output of ${toolName}.` }),
    expiresAt: expiresAt && new Date(expiresAt).toISOString(),
    metadata: { kind, toolName, input, path },
  }
}

/** Writes one run. A sub-agent's run has the id of the call that began it. `snapshot` stands in for what is stored. */
export function createEncoder(run: { threadId: string; runId: string }, snapshot?: AguiEvent): Encoder<AguiEvent> {
  const names = new Map<string, string>()
  const activeSubAgents = new Set<string>()
  const streamedArguments = new Map<string, string>()

  function update(each: Update): AguiEvent[] {
    const subagentRunId = each.path.at(-1)
    return [...startSubAgents(each.path), ...eventsOf(each).map((event) => ({ subagentRunId, ...event }))]
  }

  function startSubAgents(path: readonly string[]): AguiEvent[] {
    return path.flatMap((id, depth) => {
      if (activeSubAgents.has(id)) return []
      activeSubAgents.add(id)
      const parents = { parentToolCallId: id, parentSubagentRunId: path[depth - 1] }
      return { type: 'SUBAGENT_STARTED', subagentRunId: id, name: names.get(id), ...parents }
    })
  }

  function eventsOf(each: Update): AguiEvent[] {
    const messageId = messageIdOf(each)
    switch (each.type) {
      case 'tool.delta':
      case 'tool.call':
        return callEvents(each)
      case 'tool.progress': {
        const { toolCallId, toolName, data } = each
        return [{ type: 'CUSTOM', name: 'tool.progress', value: { toolCallId, toolName, data } }]
      }
      case 'tool.result': {
        const { toolCallId, result } = each
        const event = { type: 'TOOL_CALL_RESULT', messageId, toolCallId, role: 'tool', ...resultFields(result) }
        if (!activeSubAgents.delete(toolCallId)) return [event]
        const { ok, error: message, code } = result
        const ending = ok ? { type: 'SUBAGENT_FINISHED' } : { type: 'SUBAGENT_ERROR', message, code }
        return [{ ...ending, subagentRunId: toolCallId }, event]
      }
      default:
        return blockEvents[each.kind][each.type].map((type) => ({
          type,
          messageId,
          ...(each.type === 'delta' && { delta: each.delta }),
          ...(type.endsWith('MESSAGE_START') && { role: each.kind === 'text' ? 'assistant' : 'reasoning' }),
        }))
    }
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

  function begin(stored: Update[]): AguiEvent[] {
    const started = { type: 'RUN_STARTED', ...run }
    if (!snapshot) return [started, ...stored.flatMap(update)]
    for (const each of stored) if (each.type === 'tool.call') names.set(each.toolCallId, each.toolName)
    return [started, snapshot]
  }

  function end({ pending, ...result }: Standing): AguiEvent[] {
    // The client must answer every interrupt before it runs again, which would keep it from carrying on.
    const waiting = result.reason === 'pending' ? pending : []
    const suspend = (subagentRunId: string): AguiEvent => {
      const interruptIds = waiting.filter(({ path }) => path.at(-1) === subagentRunId).map(({ id }) => id)
      return { type: 'SUBAGENT_FINISHED', subagentRunId, outcome: { type: 'suspended', interruptIds } }
    }
    const outcome = waiting.length ? { type: 'interrupt', interrupts: waiting.map(toInterrupt) } : { type: 'success' }
    return [
      ...[...streamedArguments.keys()].map((toolCallId) => ({ type: 'TOOL_CALL_END', toolCallId })),
      ...[...activeSubAgents].reverse().map(suspend),
      { type: 'RUN_FINISHED', ...run, outcome, result },
    ]
  }

  return { begin, update, end, fail: ({ code, message }) => [{ type: 'RUN_ERROR', code, message }] }
}

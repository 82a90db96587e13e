import {
  checkOptions,
  RunnerError,
  type FinishReason,
  type Item,
  type Runner,
  type RunnerContext,
  type RunnerEvent,
  type RunnerResult,
  type ToolCallItem,
  type Usage,
} from 'pawl'
import * as v from 'valibot'
import { finishReasonSchema, usageSchema } from './response-schemas.ts'

/** A call that the mock model makes. */
export interface MockToolCall {
  name: string
  /** A value, or a string that is used as the JSON text itself and so may be malformed. Default: `{}`. */
  args?: unknown
  /** Another name for `args`. */
  arguments?: unknown
  /** Default: `call_1`, `call_2`, and so on. */
  id?: string
}

/** An answer that the mock model gives. */
export interface MockResponse {
  content: string
  usage?: Partial<Usage>
  finishReason?: FinishReason
}

/** A runner that answers from a queue. Each `enqueue` method adds one model response and returns the runner. */
export interface MockRunner extends Runner {
  /** What each model call was given, oldest first. */
  readonly requests: RunnerContext[]
  /** Queues a response with one tool call. */
  enqueueToolCall(name: string, args?: unknown): MockRunner
  /** Queues a response with several tool calls. */
  enqueueToolCalls(calls: readonly MockToolCall[]): MockRunner
  /** Queues a text response. */
  enqueueResponse(response: MockResponse): MockRunner
  /** Queues a model call that rejects with `error`. */
  enqueueError(error: unknown): MockRunner
}

/** A scripted model for tests. It streams what it returns as deltas, and rejects when its queue is empty. */
export function mockRunner(): MockRunner {
  const queue: ({ result: RunnerResult } | { error: unknown })[] = []
  const requests: RunnerContext[] = []
  let callCount = 0

  async function respond(context: RunnerContext): Promise<RunnerResult> {
    const { items, tools, params, signal } = context
    signal.throwIfAborted()
    requests.push({ ...context, items: [...items], tools: [...tools], params: { ...params } })
    const next = queue.shift()
    if (!next) {
      throw new RunnerError(
        `mockRunner has nothing queued for model call ${requests.length}. Add an enqueueResponse() or enqueueToolCall().`,
      )
    }
    if ('error' in next) throw next.error
    for (const delta of next.result.items.flatMap(deltasOf)) {
      context.emit(delta)
      // Lets a listener abort in mid-stream. A timer would hang under a test's fake clock.
      await Promise.resolve()
      signal.throwIfAborted()
    }
    return next.result
  }

  function enqueue(...outcomes: typeof queue): MockRunner {
    queue.push(...outcomes)
    return runner
  }

  function toItem({ name, args, arguments: alias, id }: MockToolCall): ToolCallItem {
    const [given = {}] = [args, alias].filter((value) => value !== undefined)
    const text = typeof given === 'string' ? given : JSON.stringify(given)
    return { type: 'tool_call', id: id ?? `call_${++callCount}`, name, arguments: text }
  }

  const runner: MockRunner = Object.assign(respond, {
    requests,
    enqueueToolCall: (name: string, args?: unknown) => runner.enqueueToolCalls([{ name, args }]),
    enqueueToolCalls: (calls: readonly MockToolCall[]) => enqueue({ result: { items: checkCalls(calls).map(toItem) } }),
    enqueueResponse: (response: MockResponse) => enqueue({ result: toResult(response) }),
    enqueueError: (error: unknown) => enqueue({ error }),
  })
  return runner
}

function checkCalls(calls: readonly MockToolCall[]): MockToolCall[] {
  const anything = v.optional(v.unknown())
  const call = v.pipe(
    v.strictObject({ name: v.string(), args: anything, arguments: anything, id: v.optional(v.string()) }),
    v.check((given) => given.args === undefined || given.arguments === undefined, 'has both args and arguments'),
  )
  return checkOptions('enqueueToolCalls()', v.array(call), calls)
}

function toResult(response: MockResponse): RunnerResult {
  const schema = v.strictObject({ content: v.string(), usage: usageSchema, finishReason: finishReasonSchema })
  const { content, ...rest } = checkOptions('enqueueResponse()', schema, response)
  return { items: [{ type: 'message', role: 'assistant', content }], ...rest }
}

function deltasOf(item: Item): RunnerEvent[] {
  if (item.type === 'tool_call') {
    return [{ type: 'tool.delta', toolCallId: item.id, toolName: item.name, delta: item.arguments }]
  }
  if (item.type !== 'message' || typeof item.content !== 'string') return []
  return (item.content.match(/\S+\s*|\s+/g) ?? []).map((delta) => ({ type: 'text.delta', delta }))
}

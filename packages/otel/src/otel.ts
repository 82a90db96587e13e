import { context, SpanKind, trace, type Attributes, type Span, type Tracer } from '@opentelemetry/api'
import { checkOptions, type AgentPlugin, type RunnerEvent, type ToolResultItem, type TurnContext } from 'pawl'
import * as v from 'valibot'
import { addUsage, agentName, callAttributes, requestAttributes, responseAttributes } from './attributes.ts'
import { requestContent, responseContent, shownOutput, toText } from './content.ts'
import { during, markFailed } from './lifetime.ts'

/** The options of `otel`. */
export interface OtelOptions {
  /** Defaults to the global provider's tracer named `pawl`. */
  tracer?: Tracer | undefined
  /** Also record instructions, messages, tool arguments, tool results and error messages. Off by default. */
  recordContent?: boolean | undefined
}

/** The span that an agent's own spans go beneath, and what all agents of its `run` call share. */
interface Parent {
  span: Span
  run?: { usage: Record<string, number>; tracedCalls: Set<string> }
}

const optionsSchema = v.strictObject({
  tracer: v.optional(v.object({ startSpan: v.function() })),
  recordContent: v.optional(v.boolean()),
})

/**
 * Traces turns, model calls and tools by the OpenTelemetry GenAI conventions.
 * Give it to the root agent, and it covers the sub-agents.
 */
export function otel(options: OtelOptions = {}): AgentPlugin {
  checkOptions('otel()', optionsSchema, options)
  const { tracer, recordContent = false } = options
  // Parents are tracked here since not every runtime has a context manager.
  const parents = new Map<string, Parent>()
  const keyOf = (ctx: TurnContext, callId: string = ''): string => `${ctx.runId} ${callId}`
  const parentOf = (ctx: TurnContext, path: TurnContext['path'] = ctx.path): Parent | undefined =>
    parents.get(keyOf(ctx, path.at(-1)))

  function start(operation: string, subject: unknown, ctx: TurnContext, own: Attributes, parent?: Parent): Span {
    const attributes = {
      'gen_ai.operation.name': operation,
      'gen_ai.agent.name': agentName(ctx),
      'gen_ai.conversation.id': ctx.threadId,
      'pawl.turn.id': ctx.turnId,
      ...own,
    }
    return (tracer ?? trace.getTracer('pawl')).startSpan(
      subject ? `${operation} ${subject}` : operation,
      { kind: operation === 'chat' ? SpanKind.CLIENT : SpanKind.INTERNAL, attributes },
      parent ? trace.setSpan(context.active(), parent.span) : context.active(),
    )
  }

  function addContent(span: Span, content: () => Record<string, unknown>): void {
    if (!recordContent || !span.isRecording()) return
    for (const [key, value] of Object.entries(content())) {
      if (value !== undefined) span.setAttribute(key, toText(value))
    }
  }

  function addResult(span: Span, result: ToolResultItem): void {
    if (result.ok) addContent(span, () => ({ 'gen_ai.tool.call.result': shownOutput(result.output) }))
    else markFailed(span, { code: result.code, message: result.error }, recordContent)
  }

  return {
    name: 'otel',

    onEvent(event, ctx) {
      if (event.type === 'turn.start') {
        const span = start('invoke_agent', agentName(ctx), ctx, {})
        parents.set(keyOf(ctx), { span, run: { usage: {}, tracedCalls: new Set() } })
      } else if (event.type === 'tool.result') {
        // A call that was refused, denied, answered or cached never reaches `wrapTool`.
        const parent = parentOf(ctx, event.path)
        if (!parent?.run || parent.run.tracedCalls.has(event.toolCallId)) return
        const { toolName, toolCallId, result } = event
        // An invented name would give span names no bound.
        const subject = result.code !== 'unknown_tool' && toolName
        const span = start('execute_tool', subject, ctx, callAttributes(toolName, toolCallId), parent)
        addResult(span, result)
        span.end()
      } else if (event.type === 'turn.end') {
        const { span, run } = parents.get(keyOf(ctx)) ?? {}
        parents.delete(keyOf(ctx))
        const { status, reason } = event.result
        span?.setAttributes({ ...run?.usage, 'pawl.turn.status': status, 'pawl.turn.reason': reason })
        if (span && event.error) markFailed(span, event.error, recordContent)
        span?.end()
      }
    },

    wrapRunner(request, next, ctx) {
      const parent = parentOf(ctx)
      const span = start('chat', request.params.model, ctx, requestAttributes(request), parent)
      addContent(span, () => requestContent(request))
      const startedAt = performance.now()
      let firstChunkAt: number | undefined
      const emit = (event: RunnerEvent): void => {
        firstChunkAt ??= performance.now()
        request.emit(event)
      }
      return during(span, request.signal, recordContent, async () => {
        const result = await next({ ...request, emit })
        // Most runners are given their model when they are made, so only the response names it.
        if (!request.params.model && result.model) span.updateName(`chat ${result.model}`)
        span.setAttributes(responseAttributes(result, firstChunkAt && firstChunkAt - startedAt))
        addContent(span, () => responseContent(result))
        if (parent?.run) addUsage(parent.run.usage, result)
        return result
      })
    },

    wrapTool({ name, input }, next, ctx) {
      const parent = parentOf(ctx)
      const span = start('execute_tool', name, ctx, callAttributes(name, ctx.toolCallId), parent)
      addContent(span, () => ({ 'gen_ai.tool.call.arguments': input }))
      const key = keyOf(ctx, ctx.toolCallId)
      const call = { span, run: parent?.run }
      call.run?.tracedCalls.add(ctx.toolCallId)
      parents.set(key, call)
      return during(span, ctx.signal, recordContent, async () => {
        const result = await next()
        addResult(span, result)
        return result
      }).finally(() => parents.get(key) === call && parents.delete(key))
    },
  }
}

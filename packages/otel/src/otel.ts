import type { Span, Tracer } from '@opentelemetry/api'
import {
  checkOptions,
  type AgentEvent,
  type AgentPlugin,
  type RunnerEvent,
  type ToolResultItem,
  type TurnContext,
} from 'pawl'
import * as v from 'valibot'
import { callAttributes, requestAttributes, responseAttributes } from './attributes.ts'
import { requestContent, responseContent, shownOutput, toText } from './content.ts'
import { during, markFailed } from './lifetime.ts'
import { traceRun, type RunTrace } from './run-trace.ts'
import { nameAgent, recordTokens, startAgentSpan, startSpan, type Origin, type SpanNode } from './spans.ts'
import { tallyOf } from './usage.ts'

/** The options of `otel`. */
export interface OtelOptions {
  /** Defaults to the global provider's tracer named `pawl`. */
  tracer?: Tracer | undefined
  /** Also record instructions, messages, tool arguments, tool results and error messages. Off by default. */
  recordContent?: boolean | undefined
}

const optionsSchema = v.strictObject({
  tracer: v.optional(v.object({ startSpan: v.function() })),
  recordContent: v.optional(v.boolean()),
})

/**
 * Traces agents, model calls and tools by the OpenTelemetry GenAI conventions.
 * Give it to the root agent, and it covers the sub-agents and the agents that it hands off to.
 */
export function otel(options: OtelOptions = {}): AgentPlugin {
  checkOptions('otel()', optionsSchema, options)
  const { tracer, recordContent = false } = options
  const runs = new Map<string, RunTrace>()
  /** For each call that is executing, the span that the work inside it goes beneath. */
  const openCalls = new Map<string, SpanNode>()
  const keyOf = (ctx: TurnContext, callId: string): string => `${ctx.runId} ${callId}`

  function originOf(ctx: TurnContext, path: TurnContext['path']): Origin {
    const callId = path.at(-1)
    const parent = callId === undefined ? runs.get(ctx.runId)?.spanOf(ctx) : openCalls.get(keyOf(ctx, callId))
    if (parent) nameAgent(parent, ctx)
    return { tracer, parent, ctx }
  }

  function addContent(span: Span, content: () => Record<string, unknown>): void {
    if (!recordContent || !span.isRecording()) return
    for (const [key, value] of Object.entries(content())) {
      if (value !== undefined) span.setAttribute(key, toText(value))
    }
  }

  function addResult(span: Span, result: ToolResultItem): void {
    if (result.ok) addContent(span, () => ({ 'gen_ai.tool.call.result': shownOutput(result.output) }))
    else if (result.code === 'pending') span.setAttribute('pawl.background', true)
    else markFailed(span, { code: result.code, message: result.error }, recordContent)
  }

  /** A call that was refused, denied, answered, cached or run by the provider never reaches `wrapTool`. */
  function traceUnexecuted(event: Extract<AgentEvent, { type: 'tool.result' }>, ctx: TurnContext): void {
    const { toolName, toolCallId, result, path } = event
    const origin = originOf(ctx, path)
    if (!origin.parent) return
    // An invented name would give span names no bound.
    const subject = result.code === 'unknown_tool' ? undefined : toolName
    const { span } = startSpan(origin, 'execute_tool', subject, callAttributes(toolName, toolCallId))
    if (event.hosted) span.setAttribute('gen_ai.tool.type', 'extension')
    addResult(span, result)
    span.end()
  }

  return {
    name: 'otel',

    onEvent(event, ctx) {
      if (event.type === 'turn.start') runs.set(ctx.runId, traceRun(tracer, ctx))
      const run = runs.get(ctx.runId)
      if (!run) return
      if (event.type === 'step.start' && event.path.length === 0) run.noteStep(ctx)
      else if (event.type === 'input') run.root.span.addEvent('pawl.input', { 'pawl.input.id': event.id })
      else if (event.type === 'tool.result' && !run.tracedCalls.has(event.toolCallId)) traceUnexecuted(event, ctx)
      else if (event.type === 'turn.end') {
        runs.delete(ctx.runId)
        run.end(event, recordContent)
      }
    },

    wrapRunner(request, next, ctx) {
      const { model } = request.params
      const chat = startSpan(originOf(ctx, ctx.path), 'chat', model, requestAttributes(request))
      const { span } = chat
      addContent(span, () => requestContent(request))
      const startedAt = performance.now()
      let firstChunkAt: number | undefined
      const emit = (event: RunnerEvent): void => {
        // What an attempt without a result has used is billed too.
        if (event.type === 'usage') recordTokens(chat, tallyOf({ items: [], ...event }, model))
        else if (event.type === 'warning') span.addEvent('pawl.warning', { 'pawl.warning.code': event.code })
        else if (event.type !== 'restart') firstChunkAt ??= performance.now()
        request.emit(event)
      }
      return during(span, request.signal, recordContent, async () => {
        const result = await next({ ...request, emit })
        // Most runners are given their model when they are made, so only the response names it.
        if (!model && result.model) span.updateName(`chat ${result.model}`)
        span.setAttributes(responseAttributes(result, firstChunkAt && firstChunkAt - startedAt))
        addContent(span, () => responseContent(result))
        recordTokens(chat, tallyOf(result, model))
        return result
      })
    },

    wrapTool({ name, input, path, subAgent }, next, ctx) {
      const call = startSpan(originOf(ctx, path), 'execute_tool', name, callAttributes(name, ctx.toolCallId))
      addContent(call.span, () => ({ 'gen_ai.tool.call.arguments': input }))
      runs.get(ctx.runId)?.tracedCalls.add(ctx.toolCallId)
      const inner = subAgent ? startAgentSpan({ tracer, parent: call, ctx }, subAgent.name) : call
      const key = keyOf(ctx, ctx.toolCallId)
      openCalls.set(key, inner)

      async function runSubAgent(): Promise<ToolResultItem> {
        const result = await next()
        // The result holds only what the parent's model may be told, and its `cause` is the error itself.
        if (!result.ok)
          markFailed(inner.span, result.cause ?? { code: result.code, message: result.error }, recordContent)
        return result
      }

      return during(call.span, ctx.signal, recordContent, async () => {
        const result = await (subAgent ? during(inner.span, ctx.signal, recordContent, runSubAgent) : next())
        addResult(call.span, result)
        return result
      }).finally(() => openCalls.get(key) === inner && openCalls.delete(key))
    },
  }
}

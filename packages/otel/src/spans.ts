import { context, SpanKind, trace, type Attributes, type Span, type Tracer } from '@opentelemetry/api'
import type { TurnContext } from 'pawl'
import { agentName } from './attributes.ts'
import { addTo, byModelAttributes, totalAttributes, type Tally } from './usage.ts'

/** A span with its place in a run's tree. The tree is kept here since not every runtime has a context manager. */
export interface SpanNode {
  span: Span
  parent: SpanNode | undefined
  /** For the span of a model call: the tokens of all its attempts. */
  tally?: Tally
  /** For the span of an agent: its name, and the tokens that have been used beneath it. */
  agent?: { name: string | undefined; tally: Tally }
}

/** Where a span begins: beneath which other, and in which agent's work. */
export interface Origin {
  tracer: Tracer | undefined
  parent: SpanNode | undefined
  ctx: TurnContext
}

/** Starts a span that is named `{operation} {subject}`, or `{operation}` if there is no subject. */
export function startSpan(
  { tracer = trace.getTracer('pawl'), parent, ctx }: Origin,
  operation: 'invoke_agent' | 'chat' | 'execute_tool',
  subject: string | undefined,
  own: Attributes,
): SpanNode {
  const attributes = {
    'gen_ai.operation.name': operation,
    'gen_ai.agent.name': agentName(ctx),
    'gen_ai.conversation.id': ctx.threadId,
    'pawl.turn.id': ctx.turnId,
    ...own,
  }
  const span = tracer.startSpan(
    subject ? `${operation} ${subject}` : operation,
    { kind: operation === 'chat' ? SpanKind.CLIENT : SpanKind.INTERNAL, attributes },
    parent ? trace.setSpan(context.active(), parent.span) : context.active(),
  )
  return { span, parent }
}

/** Starts the span of an agent. */
export function startAgentSpan(origin: Origin, name: string | undefined, own: Attributes = {}): SpanNode {
  const node = startSpan(origin, 'invoke_agent', name, { 'gen_ai.agent.name': name, ...own })
  return { ...node, agent: { name, tally: new Map() } }
}

/** Names an agent's span that began without a name. The state of a sub-agent is seen only once it is at work. */
export function nameAgent({ span, agent }: SpanNode, ctx: TurnContext): void {
  if (!agent || agent.name !== undefined) return
  agent.name = agentName(ctx)
  if (agent.name) span.updateName(`invoke_agent ${agent.name}`).setAttribute('gen_ai.agent.name', agent.name)
}

/** Records a model call's tokens on its span, and adds them to those of every agent above it. */
export function recordTokens(chat: SpanNode, tally: Tally): void {
  const own = addTo((chat.tally ??= new Map()), tally)
  chat.span.setAttributes({ ...totalAttributes(own), ...(own.size > 1 && byModelAttributes(own)) })
  for (let node = chat.parent; node; node = node.parent) {
    if (!node.agent || !node.span.isRecording()) continue
    const sum = addTo(node.agent.tally, tally)
    node.span.setAttributes({ ...totalAttributes(sum), ...byModelAttributes(sum) })
  }
}

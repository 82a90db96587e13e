import type { Item, PendingRequest, ToolResultItem, TurnView } from 'pawl'
import type { Excerpt } from './excerpt.ts'
import type { RunError } from './run-errors.ts'
import { formatCount, formatTokens, moment, preview } from './format.ts'
import type { Child } from './html.ts'
import type { Span } from './scale.ts'
import { previewMessages, showArguments, showMessages, showText, showValue } from './values.ts'

/** One line of a turn's waterfall. */
export interface Row {
  /** Unique in the turn, and the same each time that the turn is drawn. */
  key: string
  depth: number
  tone: 'plain' | 'model' | 'tool' | 'agent' | 'waiting' | 'bad'
  title: string
  note: string
  /** An `outer` span only holds the rows beneath it. */
  span?: (Span & { kind: 'work' | 'outer' | 'wait' }) | undefined
  /** Set for what a reader should be led to from the top of the page. */
  isNotable?: boolean
  /** What a click shows. One without a value is left out. */
  facts: Record<string, Child>
}

type Step = TurnView['steps'][number]
type InnerCall = NonNullable<TurnView['innerCalls']>[number]
type Call = Step['calls'][number] & { key?: string }

/** A turn's parts by the id of the call that they are beneath, and how its thread stands. */
interface Tree {
  steps: Map<string | undefined, Step[]>
  innerCalls: Map<string | undefined, InnerCall[]>
  subAgents: Map<string | undefined, TurnView['subAgents']>
  pending: Map<string, PendingRequest>
  isRunning: boolean
  now: number
}

const decided = { approve: 'Approved', deny: 'Denied', answer: 'Answered' }

/** A turn from its message to its ending, with each call above its waits, its sub-agent and its inner calls. */
export function rowsOf(turn: TurnView, { view, errors }: Excerpt, isRunning: boolean, now: number): Row[] {
  const tree: Tree = {
    steps: byParent(turn.steps),
    innerCalls: byParent(turn.innerCalls ?? []),
    subAgents: byParent(turn.subAgents),
    pending: new Map(view.pending.map((request) => [request.toolCallId, request])),
    isRunning,
    now,
  }
  const results = [...turn.input, ...turn.items].filter((item) => item.type === 'tool_result')
  const given = { caller: turn.caller, results: new Map(results.map((result) => [result.toolCallId, result])) }
  const rows = turn.input.flatMap((item, index) => givenRow(item, `input-${index}`, given))

  // Steering messages and background results are among the items, between those of the steps.
  const positions = new Map(turn.items.map((item, position) => [item, position]))
  let next = 0
  function addGivenUpTo(end: number): void {
    for (; next < end; next++) rows.push(...givenRow(turn.items[next] as Item, `item-${next}`, given))
  }
  for (const step of tree.steps.get(undefined) ?? []) {
    const position = positions.get(step.items[0] as Item)
    if (position !== undefined) {
      addGivenUpTo(position)
      next += step.items.length
    }
    for (const row of stepRows(step, 0, tree)) rows.push(row)
  }
  addGivenUpTo(turn.items.length)
  return rows.concat(unfinishedRow(turn, rows, now), troubleRows(turn, errors.get(turn.turnId)))
}

function byParent<Part extends { path: readonly string[] }>(parts: readonly Part[]): Map<string | undefined, Part[]> {
  const groups = new Map<string | undefined, Part[]>()
  for (const part of parts) {
    const parent = part.path.at(-1)
    if (!groups.get(parent)?.push(part)) groups.set(parent, [part])
  }
  return groups
}

/** An item that no step of this turn made: a message, an imported call, or a background call's result. */
function givenRow(
  item: Item,
  key: string,
  { caller, results }: { caller: string | undefined; results: Map<string, ToolResultItem> },
): Row[] {
  const row = { key, depth: 0, tone: 'plain' } as const
  if (item.type === 'tool_call') {
    const note = item.deliversCallId ? 'has ended in the background, and the agent is told' : preview(item.arguments)
    const result = results.get(item.id)
    const { ok, output, error, code } = result ?? {}
    const facts = {
      Arguments: showArguments(item.arguments),
      Result: ok && showValue(output),
      Error: error && showText(error),
    }
    // The turn that made the call may be on another page.
    if (item.deliversCallId && isFailure(result)) {
      const why = preview(`in the background, ${code}: ${error}`)
      return [{ ...row, tone: 'bad', title: item.name, note: why, isNotable: true, facts }]
    }
    return [{ ...row, title: item.name, note, facts }]
  }
  if (item.type !== 'message') return []
  const title = { user: 'User', assistant: 'Assistant', system: 'System' }[item.role]
  return [{ ...row, title, note: previewMessages([item]), facts: { Message: showMessages([item]), Caller: caller } }]
}

function stepRows(step: Step, depth: number, tree: Tree): Row[] {
  const { items, usage, finishReason } = step
  const names = [...new Set(step.calls.map(({ call }) => call.name))]
  const reasoning = items.flatMap((item) => (item.type === 'reasoning' && item.text) || []).join('\n\n')
  const opaque = items.filter((item) => item.type === 'opaque')
  const isCut = finishReason === 'length' || finishReason === 'filtered'
  const row: Row = {
    key: `step-${step.iteration}-${step.path.at(-1) ?? ''}`,
    depth,
    tone: isCut ? 'bad' : 'model',
    title: step.agent ?? 'Model',
    note: isCut ? `was cut off (${finishReason})` : previewMessages(items) || preview(`calls ${names.join(', ')}`),
    span: { start: step.startedAt, end: step.endedAt, kind: 'work' },
    isNotable: isCut,
    facts: {
      Reasoning: reasoning && showText(reasoning),
      Text: showMessages(items),
      "Provider's own": opaque.length > 0 && showValue(opaque),
      ...stateFacts(step),
      Model: step.model,
      Tokens: `${formatTokens(usage)} · ${formatCount(usage.cachedInputTokens)} cached`,
      'Finish reason': finishReason,
    },
  }
  return [row, ...step.calls.flatMap((call) => callRows(call, depth + 1, tree))]
}

function callRows(call: Call, depth: number, tree: Tree): Row[] {
  const { call: item, result, createdAt, endedAt } = call
  const [subAgent] = tree.subAgents.get(item.id) ?? []
  const beneath = [
    ...requestRow(call, depth + 1, tree),
    ...(tree.steps.get(item.id) ?? []).flatMap((step) => stepRows(step, depth + 1, tree)),
    ...(tree.innerCalls.get(item.id) ?? []).flatMap((inner) => callRows(inner, depth + 1, tree)),
  ]
  const isSleep = call.wakeAt !== undefined
  const isOuter = !!subAgent || tree.innerCalls.has(item.id)
  // A read-only call that began while the model was still writing has no start in the log.
  const start = call.startedAt ?? (isSleep ? createdAt : endedAt && Math.max(endedAt - (result?.durationMs ?? 0), 0))
  // Nothing says when a call stopped whose run has died.
  const end = endedAt ?? (tree.isRunning || isOuter || isSleep ? tree.now : start)
  const hasFailed = isFailure(result)

  const row: Row = {
    key: `call-${item.id}`,
    depth,
    tone: hasFailed ? 'bad' : isSleep ? 'waiting' : isOuter ? 'agent' : result?.ok === false ? 'plain' : 'tool',
    title: item.name,
    note:
      result?.ok === false ? preview(`${result.code}: ${result.error}`) : isSleep ? 'sleeps' : preview(item.arguments),
    span: start && end ? { start, end, kind: isSleep ? 'wait' : isOuter ? 'outer' : 'work' } : undefined,
    isNotable: hasFailed,
    facts: {
      Arguments: !isSleep && showArguments(item.arguments),
      'Sub-agent told': subAgent && showMessages(subAgent.input),
      Result: result?.ok && !isSleep && showValue(result.output),
      Error: result?.error && showText(result.error),
      Code: result?.code,
      ...stateFacts(call),
      Tokens: subAgent && formatTokens(subAgent.usage),
      Wakes: call.wakeAt && moment(call.wakeAt),
      Background: call.background && 'It left its turn, and went on by itself.',
      Key: call.key,
      'Call id': item.id,
    },
  }
  return [row, ...beneath]
}

/** A call that somebody denied or cancelled has not gone wrong. */
function isFailure(result: ToolResultItem | undefined): boolean {
  return !!result && !result.ok && result.code !== 'denied' && result.code !== 'cancelled'
}

function stateFacts({ state, addedToState }: Step | Call): Row['facts'] {
  return { 'State set': state && showValue(state), 'Added to state': addedToState && showValue(addedToState) }
}

function requestRow({ call: item, askedAt, decision, endedAt }: Call, depth: number, tree: Tree): Row[] {
  if (askedAt === undefined) return []
  const open = tree.pending.get(item.id)
  const outcome = decision ? decided[decision.type] : endedAt ? 'Never decided' : 'Decided, and not yet applied'
  const row: Row = {
    key: `request-${item.id}`,
    depth,
    tone: 'waiting',
    title: open ? `Waiting for ${open.kind === 'approval' ? 'approval' : 'an answer'}` : outcome,
    note: open ? `of ${item.name}` : decision?.by ? preview(`by ${decision.by}`) : '',
    span: { start: askedAt, end: decision?.at ?? endedAt ?? tree.now, kind: 'wait' },
    isNotable: !!open,
    facts: {
      Asked: open && showValue(open.input),
      'Request id': open?.id,
      Expires: open?.expiresAt && moment(open.expiresAt),
      'Decided by': decision && (decision.by ?? 'Not recorded'),
      Reason: decision?.type === 'deny' && decision.reason && showText(decision.reason),
      'Changed to':
        decision?.type === 'approve' && decision.amendedInput !== undefined && showValue(decision.amendedInput),
    },
  }
  return [row]
}

/** A model call is in the log only once it has ended. Until then, a running turn with no open call is making one. */
function unfinishedRow({ status, partialText, startedAt, agent }: TurnView, rows: readonly Row[], now: number): Row[] {
  const isWriting = status === 'running' && !rows.some(({ span }) => span?.end === now && span.kind === 'work')
  if (!isWriting && !partialText) return []
  const start = rows.reduce((time, { span }) => (span && span.end < now ? Math.max(time, span.end) : time), startedAt)
  const row: Row = {
    key: 'unfinished',
    depth: 0,
    tone: 'model',
    title: isWriting ? 'Working' : (agent ?? 'Model'),
    note: preview(isWriting ? (partialText ?? '') : `was cut short: ${partialText}`),
    span: isWriting ? { start, end: now, kind: 'work' } : undefined,
    facts: { 'Text so far': partialText && showText(partialText) },
  }
  return [row]
}

function troubleRows({ warnings, error }: TurnView, stored: readonly RunError[] = []): Row[] {
  // A crash is only in the turn's own `error`, as nobody was left to store it.
  const errors = error && error.message !== stored.at(-1)?.message ? [...stored, error] : stored
  const row = (key: string, tone: Row['tone'], title: string, { code, message, at }: RunError): Row => ({
    key,
    depth: 0,
    tone,
    title,
    note: preview(`${code}: ${message}`),
    isNotable: true,
    facts: { Code: code, Message: showText(message), When: at && moment(at) },
  })
  return [
    ...warnings.map((warning, index) => row(`warning-${index}`, 'waiting', 'Warning', warning)),
    ...errors.map((each, index) => row(`error-${index}`, 'bad', 'Interrupted', each)),
  ]
}

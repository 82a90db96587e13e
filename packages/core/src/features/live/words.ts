import type { AgentEvent } from '../../define/contracts/events.ts'
import type { StepWords } from '../../define/contracts/live.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { heldForMs } from '../../kernel/state/inbox.ts'
import { unfinishedTurn } from '../../kernel/state/tree.ts'
import type { ThreadState } from '../../kernel/state/types.ts'

/** What a watch has given of the steps that are not stored yet, by `agentKey`. */
export type ShownWords = Map<string, StepWords>

const fields = ['reasoning', 'text'] as const

/** Whether a step is the one that comes next in the log. Words may arrive late, twice, or ahead of earlier entries. */
export function isBeingWritten(state: ThreadState, { turnId, path, iteration, position }: StepWords): boolean {
  const turn = unfinishedTurn(state)
  const call = state.calls.get(agentKey({ path }))
  const frame = path.length === 0 ? turn?.root : call?.result ? undefined : call?.child
  // A run that has yet to take in others' input counts too few entries, so the position alone does not tell.
  const isNext = frame?.steps.length === iteration - 1 && !frame.steps.at(-1)?.open
  return turn?.id === turnId && position <= state.length && isNext
}

/** If the thread's last run died in mid-answer, gives its turn the words that the store kept, as `partialText`. */
export async function recoverWords({ append }: Thread, state: ThreadState): Promise<ThreadState> {
  const turn = unfinishedTurn(state)
  if (!turn || !state.lease || heldForMs(state, Date.now()) > 0) return state
  const words = await append.live?.readWords().catch(() => undefined)
  const step = words?.steps.find((each) => each.path.length === 0 && isBeingWritten(state, each))
  if (step?.text) Object.assign(turn, { partialText: step.text.toWellFormed(), hasFailedMidAnswer: false })
  return state
}

/** The events for what `step` has beyond what was shown. If it went another way, they begin the step again. */
export function showWords(shown: ShownWords, step: StepWords): AgentEvent[] {
  const { turnId, path, iteration, agent } = step
  let before = shown.get(agentKey(step))
  const events: AgentEvent[] = []
  if (!step.text && !step.reasoning) return events
  if (!before || fields.some((field) => !isOneText(step[field], before?.[field] ?? ''))) {
    shown.set(agentKey(step), (before = { ...step, reasoning: '', text: '' }))
    events.push({ type: 'step.start', iteration, ...(agent && { agent }), turnId, path })
  }
  for (const field of fields) {
    const delta = step[field].slice(before[field].length)
    if (!delta) continue
    before[field] = step[field]
    events.push({ type: `${field}.delta`, delta, turnId, path })
  }
  return events
}

/**
 * The events of a stored step, without what was shown while it was written: `undefined` stands for one that has nothing
 * left. It gives nothing at all if the step must be shown whole.
 */
export function restOfStep(shown: ShownWords, events: AgentEvent[]): (AgentEvent | undefined)[] | undefined {
  const key = agentKey(events[0] as AgentEvent)
  const before = shown.get(key)
  shown.delete(key)
  const stored = { reasoning: '', text: '' }
  const fieldOf = ({ type }: AgentEvent): keyof typeof stored | undefined =>
    fields.find((each) => type === `${each}.delta`)
  for (const event of events) if ('delta' in event) stored[fieldOf(event) ?? 'text'] = event.delta
  // Reasoning is often stored in another form than it was streamed in, which is no reason to repeat the text.
  if (!before || !(before.text ? stored.text.startsWith(before.text) : stored.reasoning.startsWith(before.reasoning)))
    return undefined
  return events.map((event) => {
    const field = fieldOf(event)
    if (!field) return event.type === 'step.start' ? undefined : event
    const delta = stored[field].startsWith(before[field]) && stored[field].slice(before[field].length)
    return delta ? ({ ...event, delta } as AgentEvent) : undefined
  })
}

/** Each agent at work has one step at a time. The root agent's key is empty. */
function agentKey({ path }: Pick<StepWords, 'path'>): string {
  return path.at(-1) ?? ''
}

function isOneText(a: string, b: string): boolean {
  return a.startsWith(b) || b.startsWith(a)
}

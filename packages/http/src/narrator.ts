import type { AgentEvent, Part, Source } from 'pawl'
import type { Audience } from './audience.ts'
import { withoutContent, type ShownResult } from './tool-failures.ts'
import { shownMessages, type ShownMessage } from './user-message.ts'

type Kind = 'text' | 'reasoning'
type EventOf<Type> = Extract<AgentEvent, { type: Type }>

/** A file in a message. */
export type FilePart = Exclude<Part, { type: 'text' }>

/** Who speaks, and in which model call. A step has the same id live and in history. */
interface Place {
  path: readonly string[]
  stepId: string
  agent: string | undefined
}

/** An event as both protocols want it: text comes in blocks that open and close, and each step has an id. */
export type Update = Place &
  // `isCut` marks a block that its model never finished.
  (
    | { type: 'open' | 'close'; kind: Kind; isCut?: boolean }
    | { type: 'delta'; kind: Kind; delta: string }
    | { type: 'sources'; sources: Source[] }
    | { type: 'files'; files: FilePart[] }
    | Pick<EventOf<'data'>, 'type' | 'name' | 'id' | 'data' | 'turnId'>
    | { type: 'input'; messages: ShownMessage[] }
    | EventOf<'tool.delta' | 'tool.call' | 'tool.progress'>
    // `isShown` is false when `expose` hides the result, which then only closes a call that the client holds.
    | { type: 'tool.result'; toolCallId: string; toolName: string; result: ShownResult; isShown: boolean }
  )

/** Takes back all that a step has streamed, because the model is being called again. */
export type Retraction = Place & { type: 'retract' }

/** Turns events into updates. It passes over what it has told, so stored and live events may overlap. */
export interface Narrator {
  tell(event: AgentEvent): (Update | Retraction)[]
  /** Tells past events to a client that has been told nothing yet. A block stays open only while its turn runs. */
  retell(events: AgentEvent[], isRunning?: boolean): Update[]
  /** Closes every open block. */
  close(isCut: boolean): Update[]
}

/** One agent of the tree, or one durable tool. */
interface Speaker {
  place: Place
  openBlock?: Kind | undefined
  /** Whether the client has been sent deltas of the current step. */
  hasStreamed?: boolean
  /** What has been told of the current step's hosted calls, which are void if its model is called again. */
  hosted: string[]
  /** Whether the events that now arrive belong to a step that has been told in full. */
  isRepeating?: boolean
}

/** A narrator for one response. It keeps each agent's block apart, since parallel sub-agents interleave. */
export function createNarrator(audience: Audience): Narrator {
  const speakers = new Map<string, Speaker>()
  const finishedSteps = new Set<string>()
  const told = new Set<string>()

  function isNews(key: string): boolean {
    if (told.has(key)) return false
    told.add(key)
    return true
  }

  function speakerOf(event: AgentEvent): Speaker {
    const id = speakerId(event)
    const speaker = speakers.get(id) ?? { place: { path: event.path, stepId: `${id}:0`, agent: undefined }, hosted: [] }
    speakers.set(id, speaker)
    return speaker
  }

  function switchBlock(speaker: Speaker, kind?: Kind): Update[] {
    const { place, openBlock } = speaker
    if (openBlock === kind) return []
    speaker.openBlock = kind
    const updates: Update[] = openBlock ? [{ ...place, type: 'close', kind: openBlock }] : []
    return kind ? [...updates, { ...place, type: 'open', kind }] : updates
  }

  function startStep(speaker: Speaker, event: EventOf<'step.start'>): (Update | Retraction)[] {
    const stepId = stepIdOf(event)
    speaker.isRepeating = finishedSteps.has(stepId)
    if (speaker.isRepeating) return []
    const { place, hasStreamed } = speaker
    const closing = switchBlock(speaker)
    for (const key of speaker.hosted.splice(0)) if (place.stepId === stepId) told.delete(key)
    speaker.place = { path: event.path, stepId, agent: event.agent }
    speaker.hasStreamed = false
    return hasStreamed && place.stepId === stepId ? [...closing, { ...place, type: 'retract' }] : closing
  }

  function endStep(speaker: Speaker, event: EventOf<'step.end'>): Update[] {
    const stepId = stepIdOf(event)
    finishedSteps.add(stepId)
    if (!isNews(`step:${stepId}`)) return []
    // A page makes links of these, and a `javascript:` link would run code.
    const sources = event.sources?.filter(({ url = '' }) => /^https?:\/\//i.test(url)) ?? []
    const files = event.files?.filter(({ url }) => /^(data|https?):/i.test(url)) ?? []
    const isShown = sources.length + files.length > 0 && audience.maySee(event)
    const cited: Update[] = isShown && sources.length > 0 ? [{ ...speaker.place, type: 'sources', sources }] : []
    const made: Update[] = isShown && files.length > 0 ? [{ ...speaker.place, type: 'files', files }] : []
    return [...cited, ...switchBlock(speaker), ...made]
  }

  function tellDelta(speaker: Speaker, event: EventOf<`${string}.delta`>): Update[] {
    if (speaker.isRepeating) return []
    if (event.type === 'tool.delta') {
      // `expose` must see a call's arguments whole before any of them is sent.
      if (audience.isFiltered || !audience.maySee(event)) return []
      speaker.hasStreamed = true
      return [...switchBlock(speaker), { ...event, ...speaker.place }]
    }
    if (!event.delta || !audience.maySee(event)) return []
    speaker.hasStreamed = true
    const kind = event.type === 'text.delta' ? 'text' : 'reasoning'
    // This runs for every word, and naming the fields is several times as fast as spreading them.
    const { path, stepId, agent } = speaker.place
    return [...switchBlock(speaker, kind), { path, stepId, agent, type: 'delta', kind, delta: event.delta }]
  }

  function tellCall(speaker: Speaker, event: EventOf<'tool.call'>): Update[] {
    if (!isNews(`call:${event.toolCallId}`)) return []
    if (event.hosted) {
      speaker.hosted.push(`call:${event.toolCallId}`, `result:${event.toolCallId}`)
      speaker.hasStreamed = true
    } else {
      // Any other call is announced only once its step is stored.
      finishedSteps.add(speaker.place.stepId)
    }
    const closing = switchBlock(speaker)
    return audience.maySee(event) ? [...closing, { ...event, ...speaker.place }] : closing
  }

  function tellResult(speaker: Speaker, event: EventOf<'tool.result'>): Update[] {
    const { type, toolCallId, toolName, result } = event
    // `pending` is a stand-in for the model. For the client, the call stays open until its real result comes,
    // unless it is a repeat, which gets no other.
    if ((result.code === 'pending' && !event.repeated) || !isNews(`result:${toolCallId}`)) return []
    const isShown = audience.maySee(event)
    const shown = isShown ? audience.result(result, event.error) : withoutContent(result)
    // A sub-agent that failed or timed out may have been cut off in mid-sentence.
    const child = speakers.get(`${toolCallId}:step`)
    const update = { ...speaker.place, type, toolCallId, toolName, result: shown, isShown }
    return [...(child ? switchBlock(child) : []), update]
  }

  function tell(event: AgentEvent): (Update | Retraction)[] {
    const speaker = speakerOf(event)
    switch (event.type) {
      case 'step.start':
        return startStep(speaker, event)
      case 'step.end':
        return endStep(speaker, event)
      case 'text.delta':
      case 'reasoning.delta':
      case 'tool.delta':
        return tellDelta(speaker, event)
      case 'tool.call':
        return tellCall(speaker, event)
      case 'tool.result':
        return tellResult(speaker, event)
      case 'tool.progress':
        return audience.maySee(event) ? [{ ...event, ...speaker.place }] : []
      case 'data': {
        // It is the answer's own at any depth, and says nothing of the sub-agent that wrote it.
        const { type, name, id, data, turnId } = event
        return audience.maySee(event)
          ? [{ path: [], stepId: turnId, agent: undefined, type, name, id, data, turnId }]
          : []
      }
      case 'input':
        if (!isNews(`input:${event.id}`)) return []
        return [{ ...speaker.place, type: 'input', messages: shownMessages(event.id, event.items) }]
      default:
        return []
    }
  }

  function close(isCut: boolean): Update[] {
    return [...speakers.values()].flatMap((speaker) => switchBlock(speaker)).map((update) => ({ ...update, isCut }))
  }

  function retell(events: AgentEvent[], isRunning: boolean = false): Update[] {
    let updates: Update[] = []
    for (const update of [...events.flatMap(tell), ...(isRunning ? [] : close(true))]) {
      if (update.type === 'retract') updates = updates.filter(({ stepId }) => stepId !== update.stepId)
      else updates.push(update)
    }
    return updates
  }

  return { tell, retell, close }
}

/** A sub-agent is known by its call, as it may outlive the turn that made it. */
function speakerId({ turnId, path }: AgentEvent): string {
  return path.length > 0 ? `${path.at(-1)}:step` : turnId
}

function stepIdOf(event: EventOf<'step.start' | 'step.end'>): string {
  return `${speakerId(event)}:${event.iteration}`
}

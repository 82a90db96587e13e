import type { AgentEvent } from 'pawl'
import { spellBigInt } from './event-stream.ts'
import { overviewOf, type History } from './history.ts'
import { createNarrator } from './narrator.ts'
import type { Visit } from './visit.ts'

/** A message, with the JSON by which it is compared. */
interface Rendered {
  message: { id: string }
  json: string
}

/** Gives the frame that brings a follower up to date, if it is not, and how many characters its messages have. */
export type Framer = (history: History, live: AgentEvent[]) => { frame?: object; size: number }

/**
 * Makes the frames for one follower. With `reset`, a frame is a page of history. Otherwise the follower drops the
 * messages in `removed`, and puts each of `messages` in the place of the one with its id, or else at the end.
 */
export function createFramer({ protocol, audience }: Visit): Framer {
  let sent: Rendered[] | undefined
  let sentOverview = ''
  let before: string | undefined
  let stored: { history: History; fields: object; earlier: Rendered[]; queued: Rendered[] } | undefined

  function render(history: History): Rendered[] {
    return protocol
      .history(history)
      .messages.map((message) => ({ message, json: JSON.stringify(message, spellBigInt) }))
  }

  /** Between two reads only the last exchange changes, so the rest is rendered once. */
  function renderStored(history: History): NonNullable<typeof stored> {
    const bare = { ...history, transcripts: [], queued: [] }
    return {
      history,
      fields: protocol.history(bare),
      earlier: render({ ...bare, transcripts: history.transcripts.slice(0, -1) }),
      queued: render({ ...bare, queued: history.queued }),
    }
  }

  function renderLast(history: History, live: AgentEvent[]): Rendered[] {
    const transcripts = history.transcripts.slice(-1).map((transcript) => {
      const { turn, events } = transcript.exchange
      if (turn.status !== 'running' || live[0]?.turnId !== turn.turnId) return transcript
      return { ...transcript, updates: createNarrator(audience).retell([...events, ...live], true) }
    })
    return render({ ...history, transcripts, queued: [] })
  }

  return (history, live) => {
    if (stored?.history !== history) stored = renderStored(history)
    const all = [...stored.earlier, ...renderLast(history, live), ...stored.queued]
    // In AG-UI the result of a background call is one message, which two exchanges tell of.
    const page = [...new Map(all.map((each) => [idOf(each), each])).values()]

    // A follower of a long thread was given only its end, and the page may since have come to reach further back.
    const start = before === undefined ? 0 : page.findIndex((each) => idOf(each) === idOf(sent?.[0]))
    const reset = !sent || start === -1 || (before === undefined && history.before !== undefined)
    if (reset) before = history.before
    const current = reset ? page : page.slice(start)
    const { removed, changed } = compare(reset ? [] : (sent ?? []), current)
    sent = current

    const overview = { ...overviewOf({ ...history, before }), ...stored.fields }
    const overviewJson = JSON.stringify(overview)
    const isSame = overviewJson === sentOverview
    sentOverview = overviewJson
    if (isSame && !reset && removed.length === 0 && changed.length === 0) return { size: 0 }
    return {
      frame: { ...overview, messages: changed.map(({ message }) => message), ...(reset ? { reset } : { removed }) },
      size: changed.reduce((sum, { json }) => sum + json.length, 0),
    }
  }
}

/** From the first place at which the order differs, messages are removed and sent again, so that appending orders them. */
function compare(sent: Rendered[], current: Rendered[]): { removed: string[]; changed: Rendered[] } {
  const differing = sent.findIndex((each, index) => idOf(each) !== idOf(current[index]))
  const kept = differing === -1 ? sent.length : differing
  return {
    removed: sent.slice(kept).map(({ message }) => message.id),
    changed: current.filter(({ json }, index) => index >= kept || json !== sent[index]?.json),
  }
}

function idOf(rendered: Rendered | undefined): string | undefined {
  return rendered?.message.id
}

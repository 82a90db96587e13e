import type { AgentEvent } from 'pawl'
import { dataEvent, messageIdOf, type Exchange } from './exchanges.ts'
import type { Failure } from './failures.ts'
import { readHistory } from './history.ts'
import { createNarrator, type Retraction, type Update } from './narrator.ts'
import { standingOf, type Encoder, type Standing, type Submission } from './protocol.ts'
import type { ThreadRecord } from './record.ts'
import type { Visit } from './visit.ts'

/** Shows one turn to one client: first what is stored of it, then what happens. */
export interface Presenter {
  show(event: AgentEvent): Promise<void>
  end(): Promise<void>
  fail(failure: Failure): void
}

/** Makes the presenter for one response, which gives the protocol's frames to `send`. */
export function createPresenter(submission: Submission, visit: Visit, send: (frames: object[]) => void): Presenter {
  const { reader, audience, options } = visit
  const narrator = createNarrator(audience)
  const clientToolNames = visit.agent.tools.flatMap(({ client, name }) => (client ? name : []))
  let turnId = ''
  let isOthersTurn = submission.action === 'join'
  let encoder: Encoder | undefined
  let standing: Standing | undefined

  const exchangeIn = ({ exchanges }: ThreadRecord): Exchange | undefined =>
    exchanges.findLast(({ turn, firstTurnId }) => turn.turnId === turnId || firstTurnId === turnId)

  async function findTurn(): Promise<ThreadRecord> {
    const record = await reader.findTurn(turnId)
    // A turn that has just begun with the client's own message has nothing else to show yet.
    if (exchangeIn(record) || messageIdOf(turnId) === submission.message?.id) return record
    reader.forget()
    return reader.find(exchangeIn)
  }

  function createEncoder(decisions: ThreadRecord['decisions'], exchange?: Exchange): Encoder {
    return submission.encoder({
      turnId,
      messageId: exchange?.messageId ?? messageIdOf(turnId),
      exchange,
      decisions,
      othersTools: isOthersTurn ? clientToolNames : undefined,
      createdAt: exchange?.turn.startedAt ?? Date.now(),
      history() {
        // Once this request has begun a turn, the kept read lacks that turn's message.
        if (!exchange) reader.forget()
        return readHistory(reader.found, audience, { last: options.historyTurns })
      },
    })
  }

  async function start(id: string): Promise<void> {
    turnId = id
    const record = await findTurn()
    const exchange = exchangeIn(record)
    const events = exchange?.events ?? []

    // A request that watched the turn and now runs it has begun already, and only catches up.
    if (encoder) return tellEvents(events)
    await audience.recallCalls(events)
    const stored = narrator.retell(events)
    const caller = exchange?.turn.caller
    isOthersTurn ||= caller !== undefined && caller !== (await visit.caller())
    encoder = createEncoder(await shownDecisions(record), exchange)
    send(await encoder.begin(stored))
    visit.writes.listen((part) => void tell(narrator.tell(dataEvent(part, turnId))), events)
  }

  /** A decision holds its call's input. Whether a client claims to have the call says nothing of its right to that. */
  async function shownDecisions({ decisions }: ThreadRecord): Promise<ThreadRecord['decisions']> {
    const requests = decisions.map(({ request }) => request)
    const shown = new Set(await audience.requests(requests, turnId))
    return decisions.filter(({ request }) => shown.has(request))
  }

  async function tellEvents(events: AgentEvent[]): Promise<void> {
    await audience.recallCalls(events)
    await tell(events.flatMap(narrator.tell))
  }

  async function tell(updates: (Update | Retraction)[]): Promise<void> {
    if (!encoder) return
    for (const update of updates) {
      send(update.type === 'retract' ? await encoder.retract(update) : encoder.update(update))
    }
  }

  async function finish(event: Extract<AgentEvent, { type: 'turn.end' }>): Promise<void> {
    const { status, reason, output, text, pending } = event.result
    // A blocked input calls no model, so the guard's words come in no event.
    if (reason === 'blocked') await tell(narrator.tell({ type: 'text.delta', delta: text, turnId, path: [] }))
    await tell(narrator.close(reason !== 'blocked'))
    standing = { status, reason, pending, ...(output !== text && audience.maySee(event) && { output }) }
  }

  /** A turn that was only watched gives no result, so the thread says where it stands. */
  async function lookUpStanding(): Promise<Standing> {
    reader.forget()
    const record = await reader.find(exchangeIn)
    const exchange = exchangeIn(record)
    await tellEvents(exchange?.events ?? [])
    const stored = standingOf(exchange?.turn ?? record)
    await tell(narrator.close(stored.status !== 'running'))
    return { ...stored, pending: record.pending }
  }

  return {
    show(event) {
      if (event.type === 'turn.start') return start(event.turnId)
      if (event.type === 'turn.end') return finish(event)
      if (event.type !== 'tool.result') return tell(narrator.tell(event))
      if (event.error) visit.report(event.error)
      return tellEvents([event])
    },
    async end() {
      // Watching an empty thread gives no event, and neither does watching with no time left.
      if (!encoder) await start((await reader.latest()).turns.at(-1)?.turnId ?? '')
      const { pending, ...rest } = standing ?? (await lookUpStanding())
      const shown = await audience.requests(pending, turnId)
      send(encoder?.end({ ...rest, pending: shown }) ?? [])
    },
    fail: (failure) => send((encoder ?? createEncoder([])).fail(failure)),
  }
}

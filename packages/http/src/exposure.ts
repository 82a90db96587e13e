import { ConfigError, type AgentEvent, type PendingRequest } from 'pawl'
import type { CommonOptions } from './options.ts'
import type { ThreadReader, ThreadRecord } from './record.ts'

/** What `expose` lets the client of one request see. A call's progress and result are hidden with the call. */
export interface Exposure {
  /** Whether the handler has an `expose` option. */
  isFiltered: boolean
  maySee(event: AgentEvent): boolean
  /** Whether the client may see the call that a request is about. */
  maySeeCallOf(request: PendingRequest, turnId: string): boolean
  /** Looks up the calls whose results are in `events`. A background call was made in an earlier turn. */
  recallCalls(events: AgentEvent[]): Promise<void>
}

/** What sub-agents and durable tools do inside their calls stays on the server, unless `expose` says otherwise. */
const rootOnly: Exposure = {
  isFiltered: false,
  maySee: ({ type, path }) => path.length === 0 || type === 'data',
  maySeeCallOf: ({ path }) => path.length === 0,
  recallCalls: async () => {},
}

/** Applies `expose` to one request. */
export function createExposure({ expose }: CommonOptions, request: Request, reader: ThreadReader): Exposure {
  if (!expose) return rootOnly
  const isCallShown = new Map<string, boolean>()

  const ask = (event: AgentEvent): boolean => {
    const verdict: unknown = expose(event, request)
    // A promise is truthy, so taking it for a yes would show everything.
    if (verdict instanceof Promise) throw new ConfigError('"expose" must return true or false, not a promise.')
    return Boolean(verdict)
  }

  function maySee(event: AgentEvent): boolean {
    // A read-only call that starts early may report progress before `expose` has been asked about it.
    const followsCall = event.type === 'tool.progress' || event.type === 'tool.result'
    if (followsCall && !isCallShown.get(event.toolCallId)) return false
    const isShown = ask(event)
    if (event.type === 'tool.call') isCallShown.set(event.toolCallId, isShown)
    return isShown
  }

  function maySeeCallOf({ path, toolCallId, toolName, input }: PendingRequest, turnId: string): boolean {
    const call = { type: 'tool.call', turnId, path, toolCallId, toolName, arguments: JSON.stringify(input) } as const
    return isCallShown.get(toolCallId) ?? ask(call)
  }

  async function recallCalls(events: AgentEvent[]): Promise<void> {
    const unknown = new Set(events.flatMap((event) => (event.type === 'tool.result' ? event.toolCallId : [])))
    for (const event of events) if (event.type === 'tool.call') unknown.delete(event.toolCallId)
    for (const id of unknown) if (isCallShown.has(id)) unknown.delete(id)
    if (unknown.size === 0) return

    const callsIn = ({ turns }: ThreadRecord): AgentEvent[] =>
      turns
        .flatMap((turn) => turn.events ?? [])
        .filter((each) => each.type === 'tool.call' && unknown.has(each.toolCallId))
    const record = await reader.find((latest) => callsIn(latest).length === unknown.size)
    for (const call of callsIn(record)) maySee(call)
  }

  return { isFiltered: true, maySee, maySeeCallOf, recallCalls }
}

import type { Item, Runner, RunnerContext, RunnerEvent, RunnerResult, ToolDefinition } from 'pawl'

/** The parts of a request that a check chooses. */
export type Request = Pick<RunnerContext, 'items'> & Partial<RunnerContext>

/** A response, and what was emitted on the way to it. */
export type Exchange = { result: RunnerResult; events: RunnerEvent[] }

/** Makes one model call on the runner under test. */
export type Ask = (request: Request) => Promise<Exchange>

/** The instructions of every request. */
export const instructions = 'You track parcels. Look a parcel up once at most, then answer in one short sentence.'

/** The one tool on offer. A model that was not shown its schema would not guess `waybill`. */
export function trackParcel(description: string = 'Find where a parcel is.'): ToolDefinition {
  const parameters = { type: 'object', properties: { waybill: { type: 'string' } }, required: ['waybill'] }
  return { type: 'function', function: { name: 'track_parcel', description, parameters } }
}

/** A user's message. */
export function said(content: string): Item {
  return { type: 'message', role: 'user', content }
}

/** Calls `runner` as the core would. Items and tools are frozen, so a runner that changes them throws. */
export function asker(runner: Runner, timeoutMs: number): Ask {
  const threadId = crypto.randomUUID()
  return async (request) => {
    const events: RunnerEvent[] = []
    const controller = new AbortController()
    const context: RunnerContext = {
      instructions,
      params: {},
      signal: controller.signal,
      threadId,
      turnId: crypto.randomUUID(),
      emit: (event) => void (event.type === 'restart' ? events.splice(0) : events.push(event)),
      ...request,
      items: freeze(request.items),
      tools: freeze(request.tools ?? []),
    }
    try {
      return { result: await within(timeoutMs, runner(context), `no response in ${timeoutMs} ms`), events }
    } catch (error) {
      controller.abort()
      throw error
    }
  }
}

/** A copy of `object` that adds each of `names` to `read` when it is read. What is never read cannot have been sent. */
export function watchReads<T extends object>(object: T, names: readonly (keyof T & string)[], read: Set<string>): T {
  const watched = { ...object }
  for (const name of names) {
    const value = object[name]
    Object.defineProperty(watched, name, {
      enumerable: true,
      get() {
        read.add(name)
        return value
      },
    })
  }
  return watched
}

/** Settles as `work` does, or rejects with `fault` after `ms`. */
export function within<T>(ms: number, work: Promise<T>, fault: string): Promise<T> {
  let timer: ReturnType<typeof setTimeout>
  const late = new Promise<never>((_resolve, reject) => (timer = setTimeout(() => reject(new Error(fault)), ms)))
  return Promise.race([work, late]).finally(() => clearTimeout(timer))
}

function freeze<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value
  // By descriptor, because calling a getter would count as the runner reading the field.
  for (const field of Object.values(Object.getOwnPropertyDescriptors(value))) freeze(field.value)
  return Object.freeze(value)
}

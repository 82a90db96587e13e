import { checkOptions, ConfigError, type AgentPlugin, type Item, type StepContext, type TurnContext } from 'pawl'
import type { Store } from 'pawl/storage'
import * as v from 'valibot'
import { once } from '../caches.ts'
import { isOpening, openingMessage } from './opening.ts'
import { memoryTools } from './tools.ts'

type NoteStore = Pick<Store, 'notes'>

/** The options of `memory`. */
export interface MemoryOptions<Context = unknown> {
  /** A store from `pawl/storage`, or a function that gives the turn's own scope of one. */
  store: NoteStore | ((ctx: TurnContext<Context>) => NoteStore)
  /** Whose notes a turn uses. Defaults to `ctx.caller`. */
  owner?: ((ctx: TurnContext<Context>) => string | undefined | PromiseLike<string | undefined>) | undefined
}

/** Gives an agent `remember`, `recall` and `forget`, and shows it the latest notes at the start of a conversation. */
export function memory<Context = unknown>(options: MemoryOptions<Context>): AgentPlugin<NoInfer<Context>> {
  const isStore = (given: unknown): boolean => typeof given === 'function' || typeof Object(given).notes === 'function'
  const schema = v.strictObject({
    store: v.custom(isStore, 'must be a store from pawl/storage'),
    owner: v.optional(v.function()),
  })
  checkOptions('memory()', schema, options)
  const { store, owner: findOwner = ({ caller }) => caller } = options
  const storeOf = typeof store === 'function' ? store : () => store
  const tools = memoryTools(async (ctx) => storeOf(ctx).notes(checkOwner(await findOwner(ctx))))
  // One read serves all the steps that an agent takes in a run, which share a signal.
  const openings = once((_signal: AbortSignal) => new Map<string, Item | undefined>())

  async function openingFor(ctx: StepContext<Context>): Promise<Item | undefined> {
    const owner = await findOwner(ctx)
    if (!isOwner(owner)) return undefined
    const known = openings(ctx.signal)
    const key = JSON.stringify([ctx.path, ctx.agent, owner])
    if (known.has(key)) return known.get(key)
    const opening = await openingMessage(owner, storeOf(ctx).notes(owner), ctx).catch(() => {
      ctx.warn({ code: 'notes_unavailable', message: 'memory(): the store could not be read, so no notes are shown.' })
      return undefined
    })
    known.set(key, opening)
    return opening
  }

  return {
    name: 'memory',
    extendTools: () => tools,
    async dynamicParams(progress) {
      const { history } = progress
      const opening = await openingFor(progress)
      const start = history.findIndex((item) => !isOpening(item))
      return opening && { history: history.toSpliced(Math.max(start, 0), 0, opening) }
    },
    // From any other hook, the `ConfigError` would reach the app inside a `PluginError`.
    async wrapRunner(request, next, ctx) {
      const offersMemory = request.tools.some((offered) => tools.some((own) => own.function === offered.function))
      if (offersMemory) checkOwner(await findOwner(ctx))
      return next()
    },
  }
}

function isOwner(owner: unknown): owner is string {
  return typeof owner === 'string' && owner !== ''
}

function checkOwner(owner: unknown): string {
  if (isOwner(owner)) return owner
  throw new ConfigError(
    'memory() cannot tell whose notes to use. Give the message a "caller", or give memory() an "owner" that returns a string.',
  )
}

import * as v from 'valibot'
import { agentSchema } from '../../define/agent/agent.ts'
import type { AgentPlugin } from '../../define/agent/plugin.ts'
import type { AgentEvent } from '../../define/contracts/events.ts'
import type { Item } from '../../define/contracts/items.ts'
import {
  callback,
  checkOptions,
  once,
  optionalName,
  refuseSynonyms,
  timerMs,
  type Synonyms,
} from '../../define/contracts/options.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { threadSchema } from '../log/store.ts'

/** Gives a caller's context. It is given `undefined` for a turn that has no caller. */
export type ContextFor<Context> = (
  caller: string | undefined,
  where: { threadId: string },
) => Context | PromiseLike<Context>

/** A last argument of `Options`, which must have `context` or `contextFor` when something has asked for a context. */
export type WithContextSource<Context, Options> = undefined extends Context
  ? [options?: Options]
  : [options: Options & ({ context: Context } | { contextFor: ContextFor<Context> })]

/** The options of `run` and `stream`. */
export interface RunOptions<Output = unknown, Context = any> {
  /** Who is asking. It is stored with a message, is `ctx.caller` in all work for that message, and is a decision's default `by`. */
  caller?: string | undefined
  /** Given to every tool and hook, in turns of this `caller` or of none. It is never stored or sent. */
  context?: Context
  /** Gives the context of whoever's turn it is, so that the run may do any caller's work. */
  contextFor?: ContextFor<Context> | undefined
  /** Where the conversation is kept. Defaults to a new `memoryThread()`, which the result returns. */
  thread?: Thread | undefined
  /** Makes a retried request harmless: a turn that has this id is resumed, or its stored result returned. */
  turnId?: string | undefined
  /** Aborts the turn, which can be resumed. */
  signal?: AbortSignal | undefined
  /** When the process may be killed, in epoch milliseconds. The turn pauses shortly before. */
  deadline?: number | undefined
  /** How long other runs must wait after this one dies. Defaults to 10,000. */
  leaseMs?: number | undefined
  /** What a new message does to an unfinished turn: `keep` its open calls going in the background (the default), `cancel` them, or be refused. */
  whilePaused?: ('cancel' | 'keep' | 'refuse') | undefined
  /** When another run holds the thread: `wait` for it (the default), `steer` its turn with the message, or `refuse`. */
  whileBusy?: ('refuse' | 'wait' | 'steer') | undefined
  /** Sees every event. A throw stops the turn with a `PluginError`. */
  onEvent?: ((event: AgentEvent<Output>) => unknown) | undefined
  /** Internal, for `checkDeploy`. */
  '~rehearsal'?: AgentPlugin
  /** Internal, for the HTTP handlers. Sees a message after every `transformInput` hook, and may throw to refuse it. */
  '~admit'?: ((items: Item[]) => Promise<Item[]>) | undefined
}

const yearMs = 365 * 24 * 3600 * 1000

/** Checks a `signal`, from this realm or another. */
export function signalSchema(): v.GenericSchema {
  return v.optional(v.object({ aborted: v.boolean(), addEventListener: v.function() }))
}

/** Checks the options of `run`. */
export const runOptionsSchema = once(() =>
  v.strictObject({
    thread: v.optional(threadSchema()),
    turnId: optionalName(),
    caller: optionalName(),
    contextFor: callback(),
    '~rehearsal': v.optional(v.unknown()),
    '~admit': callback(),
    signal: signalSchema(),
    deadline: v.optional(
      v.pipe(
        v.number(),
        v.check((time) => time > Date.now() - yearMs, 'is a time, not a duration: pass Date.now() + ms'),
      ),
    ),
    leaseMs: v.optional(timerMs()),
    whilePaused: v.optional(v.picklist(['cancel', 'keep', 'refuse'])),
    whileBusy: v.optional(v.picklist(['refuse', 'wait', 'steer'])),
    onEvent: callback(),
    context: v.optional(v.unknown()),
  }),
)

const synonyms: Synonyms = { abortSignal: 'signal', session: 'thread', threadId: 'thread', timeout: 'deadline' }

/** Throws a `ConfigError` unless these are an agent and the options of `run`. */
export function checkRunOptions(owner: string, agent: unknown, options: unknown): void {
  checkOptions(owner, agentSchema(), agent)
  refuseSynonyms(owner, options, synonyms)
  checkOptions(owner, runOptionsSchema(), options)
}

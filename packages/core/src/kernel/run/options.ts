import * as v from 'valibot'
import { agentSchema } from '../../define/agent/agent.ts'
import type { AgentEvent } from '../../define/contracts/events.ts'
import { callback, checkOptions, once, refuseSynonyms, timerMs, type Synonyms } from '../../define/contracts/options.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { threadSchema } from '../log/read.ts'

/** The options of `run` and `stream`. */
export interface RunOptions<Output = unknown, Context = any> {
  /** Given to every tool and hook. It is never stored or sent. */
  context?: Context
  /** Where the conversation is kept. Defaults to a new `memoryThread()`, which the result returns. */
  thread?: Thread | undefined
  /** Makes a retried request harmless: a turn that has this id is resumed, or its stored result returned. */
  turnId?: string | undefined
  /** Aborts the turn, which can be resumed. */
  signal?: AbortSignal | undefined
  /** When the process may be killed, in epoch milliseconds. The turn pauses shortly before. */
  deadline?: number | undefined
  /** How long other runs must wait after this one dies. Defaults to 30,000. */
  leaseMs?: number | undefined
  /**
   * What a new message does to an unfinished turn: `cancel` it, `keep` its open calls going in the background, or be
   * refused. The default is `cancel`, but `keep` for a message from the inbox and while a sent decision waits.
   */
  whilePaused?: ('cancel' | 'keep' | 'refuse') | undefined
  /** When another run holds the thread: `refuse` (the default), `wait` for it, or `steer` its turn with the message. */
  whileBusy?: ('refuse' | 'wait' | 'steer') | undefined
  /** Sees every event. A throw stops the turn with a `PluginError`. */
  onEvent?: ((event: AgentEvent<Output>) => unknown) | undefined
}

const yearMs = 365 * 24 * 3600 * 1000

/** Checks a `turnId`. */
export function turnIdSchema(): v.GenericSchema {
  return v.optional(
    v.pipe(
      v.string(),
      v.check((id) => id !== '', 'must not be empty'),
    ),
  )
}

/** Checks a `signal`, from this realm or another. */
export function signalSchema(): v.GenericSchema {
  return v.optional(v.object({ aborted: v.boolean(), addEventListener: v.function() }))
}

/** Checks the options of `run`. */
export const runOptionsSchema = once(() =>
  v.strictObject({
    thread: v.optional(threadSchema()),
    turnId: turnIdSchema(),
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

import type { Client } from '@temporalio/client'
import { checkOptions, ConfigError, PawlError, type AgentInput, type PendingRequest } from 'pawl'
import * as v from 'valibot'
import { outlineOf } from './inputs.ts'
import { bytesOf, maxPayloadBytes, maxQueuedBytes } from './payload.ts'
import {
  names,
  type Delivery,
  type Failure,
  type Outcome,
  type PendingOutcome,
  type Policies,
  type ScopedThreadId,
  type Sender,
  type TurnReport,
  type WorkflowInput,
} from './protocol.ts'
import { durationMs, identifier, policyEntries } from './schemas.ts'

/** The options of `temporalThreads`. A workflow that is already open keeps the times that it began with. */
export interface TemporalThreadsOptions {
  /** The task queue of the agent's workers. */
  taskQueue: string
  /** How long one activity works before the turn pauses and goes on in the next. Defaults to an hour. */
  timeLimitMs?: number | undefined
  /** How long a worker may be silent before its turn goes to another. Defaults to 30,000. */
  heartbeatTimeoutMs?: number | undefined
}

type Input = AgentInput | readonly AgentInput[]

/** The options of one input. `whileBusy` and `whilePaused` default to those of the worker's `turnActivities`. */
interface InputOptions extends Policies, Sender {
  /** For a message, the id of its turn, which makes a repeat harmless. For `cancel()`, the turn to end. */
  turnId?: string | undefined
}

/**
 * The threads of one agent. A thread takes its inputs one at a time, in the order in which Temporal got them. A cancel,
 * a message that steers and a decision on a background call do not wait for the running turn.
 */
export interface TemporalThreads<Output = unknown> {
  /** Resolves once Temporal has stored the input, even if no worker is up. */
  send(threadId: string, input: Input, options?: InputOptions): Promise<void>
  /** Sends, then waits until the turn ends, needs a decision or sleeps. If it fails, rejects with its error's `code`. */
  run(threadId: string, input: Input, options?: InputOptions): Promise<TurnReport<Output>>
  /** What the thread was waiting for when its workflow last ran it. With a `scope`, a worker reads it through that. */
  pending(threadId: string, options?: Pick<Sender, 'scope'>): Promise<PendingRequest[]>
}

/** The part of a Temporal `Client` that is used. Leaving out the rest lets one from another copy of the SDK fit. */
type TemporalClient = { workflow: Pick<Client['workflow'], 'start' | 'signalWithStart' | 'getHandle'> }

const clientSchema = v.object({ client: v.object({ workflow: v.object({ signalWithStart: v.function() }) }) })

const optionsSchema = v.strictObject({
  taskQueue: identifier,
  timeLimitMs: v.optional(durationMs, 3_600_000),
  heartbeatTimeoutMs: v.optional(durationMs, 30_000),
})

const deliverySchema = v.object({
  threadId: identifier,
  options: v.strictObject({
    turnId: v.optional(identifier),
    caller: v.optional(v.string()),
    // JSON would drop a scope or a label that is `undefined`, and so let the input reach further.
    scope: v.exactOptional(v.record(v.string(), v.string())),
    ...policyEntries,
  }),
})

/** Sends messages and decisions to threads through Temporal, starting each thread's workflow when it is needed. */
export function temporalThreads<Output = unknown>(
  client: TemporalClient,
  options: TemporalThreadsOptions,
): TemporalThreads<Output> {
  checkOptions('temporalThreads()', clientSchema, { client })
  const { taskQueue, ...times } = checkOptions('temporalThreads()', optionsSchema, options)
  // Agents on different queues may use the same thread ids.
  const workflowIdOf = (threadId: string): string => `pawl/${encodeURIComponent(taskQueue)}/${threadId}`

  async function toDelivery(owner: string, threadId: string, input: Input, given: unknown = {}): Promise<Delivery> {
    const checked = checkOptions(owner, deliverySchema, { threadId, options: given })
    const delivery = { ...checked.options, id: crypto.randomUUID(), input }
    const bytes = bytesOf(delivery)
    if (bytes <= maxQueuedBytes) return delivery
    if (bytes > maxPayloadBytes) {
      throw new ConfigError(`${owner}: the input is over ${maxPayloadBytes} bytes of JSON. Send large files by URL.`)
    }
    const heldBy = `pawl-input/${delivery.id}`
    await client.workflow.start(names.holder, { taskQueue, workflowId: heldBy, args: [input] })
    return { ...delivery, heldBy, input: outlineOf(input) }
  }

  function deliver(threadId: string, delivery: Delivery): Promise<unknown> {
    return client.workflow.signalWithStart(names.workflow, {
      taskQueue,
      workflowId: workflowIdOf(threadId),
      args: [{ threadId, ...times } satisfies WorkflowInput],
      signal: names.send,
      signalArgs: [delivery],
    })
  }

  async function pendingInScope(thread: ScopedThreadId): Promise<PendingRequest[]> {
    const workflowId = `pawl-pending/${crypto.randomUUID()}`
    // With no worker up, the caller would otherwise wait for ever.
    const start = { taskQueue, workflowId, args: [thread], workflowExecutionTimeout: 60_000 }
    const outcome: PendingOutcome = await (await client.workflow.start(names.reader, start)).result()
    if ('pending' in outcome) return outcome.pending
    throw errorOf(outcome.error)
  }

  return {
    async send(threadId, input, given) {
      await deliver(threadId, await toDelivery('send()', threadId, input, given))
    },

    async run(threadId, input, given) {
      const delivery = await toDelivery('run()', threadId, input, given)
      const handle = client.workflow.getHandle(workflowIdOf(threadId))
      let outcome: Outcome | undefined
      // An execution that continues as new gives no outcome. Sending again is harmless, and finds the next one.
      while (!outcome) {
        await deliver(threadId, delivery)
        outcome = await handle.executeUpdate<Outcome | undefined, [string]>(names.wait, { args: [delivery.id] })
      }
      if ('report' in outcome) return outcome.report as TurnReport<Output>
      throw errorOf(outcome.error)
    },

    async pending(threadId, given = {}) {
      const { scope } = checkOptions('pending()', deliverySchema, { threadId, options: given }).options
      if (scope) return pendingInScope({ threadId, scope })
      try {
        return await client.workflow.getHandle(workflowIdOf(threadId)).query<PendingRequest[]>(names.pending)
      } catch (error) {
        if (Object(error).name === 'WorkflowNotFoundError') return []
        throw error
      }
    },
  }
}

function errorOf({ message, code }: Failure): PawlError {
  return Object.assign(new PawlError(message), { code })
}

import { checkOptions, readThread, StorageError, type Agent } from 'pawl'
import type { Store } from 'pawl/storage'
import * as v from 'valibot'
import { copyOf } from './copy.ts'
import { rehearse, type Problem, type RehearsalOptions } from './rehearse.ts'

/** Waiting work that an agent could not carry on. */
type DeployProblem = Problem & { threadId: string }

/** What `checkDeploy` found. */
export interface DeployReport {
  /** How many threads have waiting work. */
  checked: number
  problems: DeployProblem[]
}

/** For agents whose `extendTools` or `dynamicParams` need a context. */
export interface CheckDeployOptions<Context = unknown> {
  /** The context of every thread. */
  context?: Context
  /** The context of each caller, as for `run`. */
  contextFor?: ((caller: string | undefined, info: { threadId: string }) => Context | PromiseLike<Context>) | undefined
}

type Listable = Pick<Store, 'thread' | 'list'>

/**
 * Finds the waiting work that `agent` could not carry on, such as an approval for a tool that it no longer has.
 * It approves and resumes a copy of each thread, so it writes nothing, calls no model and runs no tool.
 */
export async function checkDeploy<Context>(
  store: Listable,
  agent: Agent<unknown, Context>,
  options: CheckDeployOptions<NoInfer<Context>> = {},
): Promise<DeployReport> {
  const storeSchema = v.object({ thread: v.function(), list: v.function() }, 'takes a store that has its index')
  checkOptions('checkDeploy()', storeSchema, store)
  checkOptions('checkDeploy()', v.object({ tools: v.array(v.unknown()) }, 'takes an agent after the store'), agent)
  const optionsSchema = v.strictObject({ context: v.optional(v.unknown()), contextFor: v.optional(v.function()) })
  checkOptions('checkDeploy()', optionsSchema, options)
  const { context, contextFor = () => context } = options

  const ids = await idsWithWaitingWork(store)
  const problems: DeployProblem[] = []
  for (const threadId of ids) {
    const found = await problemsIn(store, threadId, { agent: agent as Agent, contextFor })
    problems.push(...found.map((problem) => ({ threadId, ...problem })))
  }
  return { checked: ids.size, problems }
}

async function idsWithWaitingWork(store: Listable): Promise<Set<string>> {
  const ids = new Set<string>()
  async function collect(changedSince: number): Promise<void> {
    let cursor: string | undefined
    do {
      const page = await store.list({ cursor, limit: 1000 })
      for (const { id, pending, dueAt } of page.threads) if (pending.length > 0 || dueAt !== undefined) ids.add(id)
      cursor = (page.threads.at(-1)?.updatedAt ?? 0) >= changedSince ? page.cursor : undefined
    } while (cursor)
  }

  const startedAt = Date.now()
  await collect(0)
  // A thread that was written to meanwhile has moved to the first page, which had already been read.
  await collect(startedAt)
  return ids
}

async function problemsIn(store: Listable, threadId: string, options: RehearsalOptions): Promise<Problem[]> {
  const entries = await store.thread(threadId).read()
  const problems = new Map<string, Problem>()
  try {
    let requests = (await readThread(await copyOf(threadId, entries))).pending
    // A durable tool ends at its first stand-in result, so its other requests need a rehearsal of their own.
    while (true) {
      const { failures, settled } = await rehearse(await copyOf(threadId, entries), requests, options)
      for (const [key, problem] of failures) problems.set(key, problem)
      const untried = requests.filter(({ toolCallId }) => !settled.has(toolCallId))
      if (untried.length === 0 || untried.length === requests.length) return [...problems.values()]
      requests = untried
    }
  } catch (error) {
    if (error instanceof StorageError) return [{ message: error.message }]
    throw error
  }
}

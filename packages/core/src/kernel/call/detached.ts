import { fromStoredOutput } from '../../define/contracts/content.ts'
import { ConfigError, ToolCallError } from '../../define/contracts/errors.ts'
import { failure, type ToolOutcome } from '../../define/contracts/items.ts'
import { stop, withChildStopper, type Stopper } from '../../define/contracts/stopper.ts'
import { addUsage } from '../../define/contracts/usage.ts'
import type { Fact } from '../log/entries.ts'
import type { EntryHooks } from '../log/outbox.ts'
import { stamp } from '../log/versions.ts'
import { createJournal } from '../scope/journal.ts'
import type { Scope } from '../scope/scope.ts'
import { withEffects } from '../state/closing.ts'
import { emptyState } from '../state/create.ts'
import { fold } from '../state/fold.ts'
import type { Call, Turn } from '../state/types.ts'
import type { Tool, ToolContext } from '../../define/tools/types.ts'
import { patchOf, type Draft, type LiveCall } from './tool-context.ts'
import { isSuspended, ownExecutor, type Executor } from './executor.ts'

/**
 * Runs a resumable tool from inside another tool's `execute`, as in `{ ...sub, execute: (input, ctx) => sub.execute(input, ctx) }`.
 * The hooks, budgets and deadline of the live call bind it. But the log knows that call as a plain function, so the
 * work is kept in memory only, and cannot pause.
 */
export async function executeDetached(live: LiveCall, tool: Tool, input: unknown, ctx: ToolContext): Promise<unknown> {
  const { signal, context } = ctx
  const executor = ownExecutor(tool) as Executor
  // Whoever called `execute` validates what it returns.
  const unchecked = { ...tool, name: tool.name, '~schemas': { input: tool['~schemas'].input } }
  return withChildStopper(live.scope.stopper, async (stopper) => {
    const abort = (): void => stop(stopper, signal.reason)
    if (signal.aborted) abort()
    signal.addEventListener('abort', abort)
    const { scope, call } = detach({
      ...live,
      scope: { ...live.scope, stopper, info: { ...live.scope.info, context } },
    })
    const stateBefore = scope.frame.memory.state
    const draft: Draft = {}
    const job = { call, tool: unchecked, input, idempotencyKey: live.job.idempotencyKey, draft, attempts: 0 }
    const ending = await executor.execute(scope, job).finally(() => signal.removeEventListener('abort', abort))
    if (isSuspended(ending) && !ending.error) throw cannotPause(call, tool)
    const outcome = withEffects(call, isSuspended(ending) ? cannotResume(tool) : ending)
    live.job.draft.cause = isSuspended(ending) ? ending.error : draft.cause
    if (!outcome.ok) throw new ToolCallError({ ...outcome, toolName: tool.name })
    // The thread in memory is thrown away, so what was set on it must be set on the caller's.
    const changed = Object.entries(scope.frame.memory.state).filter(([key, value]) => value !== stateBefore[key])
    if (changed.length > 0) ctx.setState(Object.fromEntries(changed))
    for (const update of draft.updates ?? []) ctx.setState(update)
    return fromStoredOutput(outcome.output)
  })
}

/** Nothing was stored to resume from, so an error that would have interrupted the turn fails the call. */
function cannotResume({ name }: Tool): ToolOutcome {
  return failure('failed', `"${name}" failed, because a model call did. It may work later.`)
}

function cannotPause(call: Call, { name }: Tool): ConfigError {
  const problem = `"${name}" has to wait, and it cannot pause when its execute or run is called directly.`
  const remedy = 'Give it to an agent as it comes from asTool() or durableTool(), or call it with ctx.call().'
  return new ConfigError(withEffects(call, failure('failed', `${problem} ${remedy}`)).error)
}

/** A scope on a thread of its own, which holds nothing but a stand-in for the live call. */
function detach({ scope: outer, job }: LiveCall): { scope: Scope; call: Call } {
  const spent = (job.draft.spent ??= [])
  // One `execute` may do this several times, and the calls beneath each need keys of their own.
  const key = `${job.idempotencyKey}/${spent.length}`
  const account = { usage: addUsage(), usageByModel: {} }
  spent.push(account)
  for (const { unlogged } of outer.budgets) unlogged.add(account)

  const state = emptyState()
  state.callIds = outer.state.callIds
  state.memory.state = { ...outer.frame.memory.state, ...patchOf(outer, job.draft) }
  const stage = (fact: Fact, hooks?: EntryHooks): void => {
    fold(state, stamp(fact, key))
    Object.assign(account.usage, state.lastTurn?.root.usage)
    account.usageByModel = state.usageByModel
    queueMicrotask(() => hooks?.onStored?.())
  }
  stage({ type: 'lease', until: Infinity })
  stage({ type: 'turn', turnId: outer.info.turnId, input: [] })
  const { root } = state.lastTurn as Turn
  root.path = job.call.path
  stage({ type: 'step', items: [job.call.item], finishReason: 'stop', usage: addUsage() })

  const underLease = <T>(stopper: Stopper, work: () => Promise<T>): Promise<T> =>
    outer.journal.performEffect({ ...outer, stopper }, work)
  const journal = createJournal(
    { stage, flush: async () => {}, propose: async (fact) => stage(fact), underLease },
    state,
  )
  return { scope: { ...outer, state, journal, frame: root }, call: state.calls.get(job.call.item.id) as Call }
}

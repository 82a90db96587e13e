import type { ToolCallInfo } from '../../define/agent/plugin.ts'
import { dataPart } from '../../define/contracts/content.ts'
import { ConfigError } from '../../define/contracts/errors.ts'
import type { DataPart, Item } from '../../define/contracts/items.ts'
import { toReadableJson } from '../../define/contracts/json.ts'
import { toPatch, toUpdater, type State, type StatePatch } from '../../define/contracts/state.ts'
import type { Tool, ToolContext, TurnContext } from '../../define/tools/types.ts'
import { resolvePatch, sourceKey, turnContext, type ContextInTurn } from '../scope/contexts.ts'
import { publish } from '../scope/listeners.ts'
import type { Scope } from '../scope/scope.ts'
import { loadedHistory } from '../state/shown-history.ts'
import type { Call } from '../state/types.ts'
import { ownExecutor, type Job } from './executor.ts'

/** What a call has gathered, to be stored beside its result. */
export interface Draft {
  /** The last from `ctx.setState`. */
  lastUpdate?: Update | undefined
  /** The name of the agent that is to take the conversation over. */
  handoff?: string
  /** What was thrown, for the developer. It is never stored. */
  cause?: unknown
  /** The last part of each name and id from `ctx.write`. Every copy of the draft shares it. */
  readonly written: Map<string, DataPart & { id: string }>
}

/** One call of `ctx.setState`, with a patch or a function that makes one from the state. */
interface Update {
  change: StatePatch | ((state: State) => object)
  earlier: Update | undefined
  /** What it and the earlier ones came to, and at which length of the log. */
  applied?: { length: number; patch: StatePatch } | undefined
}

/** The draft of a call that has gathered nothing. */
export function newDraft(): Draft {
  return { written: new Map() }
}

/** A copy of a draft, for work that must set no state if it fails. `keep` adds its updates to the original. */
export function trialDraft(original: Draft): { draft: Draft; keep(): void } {
  const draft = { ...original }
  const inherited = original.lastUpdate
  function keep(): void {
    // A `wrapTool` hook may have added to the original meanwhile.
    const own: Update[] = []
    for (let each = draft.lastUpdate; each && each !== inherited; each = each.earlier) own.push(each)
    for (const { change } of own.reverse()) original.lastUpdate = { change, earlier: original.lastUpdate }
  }
  return { draft, keep }
}

const historyGetter: PropertyDescriptor = { enumerable: true, configurable: true, get: historyOfContext }

function historyOfContext(this: ContextInTurn): Item[] {
  return loadedHistory(this[sourceKey]().scope.frame.memory)
}

/** The `ctx` of a tool, and of the hooks around it. */
export function toolContext(scope: Scope, job: Pick<Job, 'call' | 'draft' | 'idempotencyKey'>): ToolContext {
  const { call, draft, idempotencyKey } = job
  const fields: Omit<ToolContext, keyof TurnContext | 'history'> & Pick<TurnContext, 'path'> = {
    path: call.path,
    toolCallId: call.item.id,
    idempotencyKey,
    loadHistory: () => wholeHistory(scope),
    setState(patch) {
      const change = typeof patch === 'function' ? toUpdater(patch) : toPatch(patch, scope.frame.memory.state)
      draft.lastUpdate = { change, earlier: draft.lastUpdate }
    },
    progress: (data) => report(scope, call, { type: 'tool.progress', toolName: call.item.name, data }),
    write: (part) => write(scope, job, part, crypto.randomUUID()),
  }
  const storedState = (): StatePatch => ({ ...scope.frame.memory.state, ...applyUpdates(scope, draft).patch })
  const ctx = Object.assign(turnContext(scope, storedState), fields)
  return Object.defineProperty(ctx, 'history', historyGetter) as ToolContext
}

/**
 * Throws if a sub-agent or a durable tool is called with the `ctx` of a running turn. It would then work outside the
 * thread, where it could not pause or resume, and where none of the turn's hooks and budgets would bind it.
 */
export function refuseInTurn(name: string, ctx: ToolContext): void {
  if (!(sourceKey in Object(ctx))) return
  throw new ConfigError(
    `"${name}" did not run, because another tool called its execute or run. Give it to the agent as it comes from ` +
      'asTool() or durableTool(). To add work around it, use a wrapTool hook, or ctx.call() in a durable tool.',
  )
}

/** An agent's history with all that has been unloaded from it. */
export async function wholeHistory({ state, frame: { memory }, readWholeLog }: Scope): Promise<Item[]> {
  const upTo = state.older ? (memory.unloaded?.upTo ?? 0) : 0
  const keptAs = [...(state.keptMemories ?? [])].find(([, kept]) => kept === memory)?.[0]
  if (upTo === 0 || (memory !== state.memory && keptAs === undefined)) return [...memory.history]
  const whole = await readWholeLog()
  const { history } = whole.keptMemories?.get(keptAs ?? '') ?? whole.memory
  return history.slice(0, upTo).concat(memory.history.slice(upTo))
}

/** What a running call can tell its listeners. */
type Report = { type: 'tool.progress'; toolName: string; data: unknown } | ({ type: 'data'; id: string } & DataPart)

/** Sends an event from a call, unless that is over, and gives whether it did. */
export function report(scope: Scope, { item, path }: Call, body: Report): boolean {
  if (scope.stopper.reason || scope.state.calls.get(item.id)?.result) return false
  publish(scope, { ...body, toolCallId: item.id, turnId: scope.info.turnId, path })
  return true
}

/** Sends a data part, and keeps it to be stored. */
export function write(
  scope: Scope,
  { call, draft }: Pick<Job, 'call' | 'draft'>,
  given: DataPart,
  defaultId: string,
): void {
  const part = { ...dataPart(given), id: given.id ?? defaultId }
  if (report(scope, call, { type: 'data', ...part })) draft.written.set(JSON.stringify([part.name, part.id]), part)
}

/** A call as one hook sees it. */
export function callInfo({ item, path }: Call, tool: Tool, input: unknown): ToolCallInfo {
  const agent = ownExecutor(tool)?.subAgent
  return { name: item.name, input: toReadableJson(input), path, ...(agent && { subAgent: { name: agent.name } }) }
}

/** What a draft's updates come to, on the state as it is now. If one of its functions throws, there is no patch. */
export function applyUpdates(scope: Scope, { lastUpdate }: Draft): { patch?: StatePatch; thrown?: unknown } {
  const { memo } = scope
  if (!lastUpdate || memo.patchSoFar) return { patch: memo.patchSoFar }
  const { length } = scope.state
  // Each read of `ctx.state` comes here, so an update is applied again only if the state may have changed since.
  const unapplied: Update[] = []
  let latest: Update | undefined = lastUpdate
  for (; latest && latest.applied?.length !== length; latest = latest.earlier) unapplied.push(latest)
  let patch = latest?.applied?.patch ?? {}
  try {
    for (const { change } of unapplied.reverse()) {
      memo.patchSoFar = patch
      if (typeof change !== 'function') patch = { ...patch, ...change }
      else patch = { ...patch, ...resolvePatch(scope, { ...scope.frame.memory.state, ...patch }, change) }
    }
  } catch (thrown) {
    return { thrown }
  } finally {
    memo.patchSoFar = undefined
  }
  if (latest) latest.applied = undefined
  lastUpdate.applied = { length, patch }
  return { patch }
}

import type { Agent } from '../../define/agent/agent.ts'
import type { AgentPlugin } from '../../define/agent/plugin.ts'
import { freeCallId } from '../../define/contracts/history.ts'
import type { Warning } from '../../define/contracts/result.ts'
import type { StatePatch } from '../../define/contracts/state.ts'
import type { Stopper } from '../../define/contracts/stopper.ts'
import type { Spending } from '../../define/contracts/usage.ts'
import type { ToolList } from '../../define/tools/list.ts'
import type { Tool } from '../../define/tools/types.ts'
import { mayBeOlderCall } from '../../features/checkpoints/checkpoint.ts'
import type { Log } from '../log/log.ts'
import type { Frame, ThreadState } from '../state/types.ts'
import type { Clock } from './clock.ts'
import type { Listeners } from './listeners.ts'
import type { WakeUps } from './wake-ups.ts'

// A scope is one agent at work in one `run` call. None of it is needed to resume. It comes in three sizes, and a
// function asks for the smallest that will do, so that its signature shows what it can reach.

/** What a run was called with, as tools and hooks are told it. */
export interface RunInfo {
  threadId: string
  turnId: string
  runId: string
  caller?: string | undefined
  context: unknown
  /** Whether a message may join the turn. With a plain context and no callers, nothing says that its sender has these rights. */
  mayBeSteered?: boolean
  /** Set by `checkDeploy`, whose plugin replaces the agents' budgets and their hooks on calls, models and events. */
  isRehearsal?: boolean
  warn(scope: HookScope, warning: Warning): void
}

/** Enough to tell a hook where it is. */
export interface HookScope {
  info: RunInfo
  agent: Agent
  frame: Frame
  stopper: Stopper
}

/** Enough to send events as well. */
export interface EventScope extends HookScope {
  /** Those of the agents above, then its own: the source of the hooks that reach sub-agents. */
  plugins: readonly AgentPlugin<any>[]
  listeners: Listeners
}

/** Enough to do the agent's work: to read the thread's state, write to its log and keep to its limits. */
export interface Scope extends EventScope {
  state: ThreadState
  log: Log
  clock: Clock
  wakeUps: WakeUps
  /** The budgets of this agent and those above it. */
  budgets: readonly Budget[]
  /** Call ids that a model has used in this run, whether or not the log has them yet. */
  claimedIds: Set<string>
  /** Reads the thread again, with all that `state` lacks because it was read from a checkpoint. */
  readWholeLog(): Promise<ThreadState>
  /** What has been worked out for this agent once in this run. */
  memo: {
    resolvedTools?: Promise<ResolvedTools>
    /** Whether a plugin has warned that some of its tools are unavailable. */
    lacksTools?: boolean
    /** For the first agent, the try at background calls that is under way. It never rejects. */
    backgroundTry?: Promise<void> | undefined
    /** For the first agent, the scopes of those that it has handed over to. */
    members?: Map<string, Scope>
    /** Whether a message is waiting to join its turn. */
    isSteered?: (() => boolean) | undefined
    /** While a function that was given to `setState` runs: the updates before it, which are all that `ctx.state` then shows. */
    patchSoFar?: StatePatch | undefined
    /** The tools that were offered in its last step. */
    stepTools?: { tools: ReadonlyMap<string, Tool> }
  }
}

/** An agent's tools and instructions for a turn, with what its plugins add. */
export interface ResolvedTools {
  toolList: ToolList
  instructions: string
}

/** An agent's `budget`, with what it is measured against. */
export interface Budget {
  owner: HookScope
  /** What the budget must count but the log lacks, such as model calls that are under way or have failed. */
  unlogged: Set<Spending>
  /** Set once its `check` has said to stop, so that every agent beneath it does. */
  hasFailedCheck?: boolean
}

/** The scope of `agent` at work in `frame`, bound by the plugins and budgets of the scope above it. */
export function enterAgent(above: Omit<Scope, 'agent' | 'frame' | 'memo'>, agent: Agent, frame: Frame): Scope {
  const { plugins = [], budget } = above.info.isRehearsal ? {} : agent['~config']
  const scope: Scope = { ...above, agent, frame, memo: {} }
  if (plugins.length > 0) scope.plugins = [...new Set([...above.plugins, ...plugins])]
  if (budget) scope.budgets = [...above.budgets, { owner: scope, unlogged: new Set() }]
  return scope
}

/** Takes `wanted` as the id of a call, or a variant of it if the thread or another response of this run has it. */
export function claimCallId({ state, claimedIds }: Scope, wanted: string): string {
  // An id that may have been used before the checkpoint gets the checkpoint's position as a suffix, which no older id has.
  const fresh =
    mayBeOlderCall(state, wanted) || (state.older && !wanted)
      ? `${wanted || 'call'}_p${state.older?.positions[0]}`
      : wanted
  const id = freeCallId(
    fresh,
    (each) => state.callIds.has(each) || claimedIds.has(each),
    state.older ? state.length : state.callIds.size,
  )
  claimedIds.add(id)
  return id
}

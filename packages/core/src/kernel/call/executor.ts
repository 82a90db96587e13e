import type { Agent } from '../../define/agent/agent.ts'
import type { RunnerError } from '../../define/contracts/errors.ts'
import type { ToolOutcome } from '../../define/contracts/items.ts'
import type { Scope } from '../scope/scope.ts'
import type { Call, Frame } from '../state/types.ts'
import type { Tool } from '../../define/tools/types.ts'
import type { Draft } from './tool-context.ts'

/** One call on its way to a result in this run. */
export interface Job {
  readonly call: Call
  readonly tool: Tool
  /** The validated input. */
  readonly input: unknown
  readonly idempotencyKey: string
  readonly draft: Draft
  /** How many times this run has reached the tool's `execute`, without the times that it was unavailable. */
  attempts: number
}

/** A call that cannot go on in this run. It stays open, and the log holds what it is waiting for. */
export interface Suspended {
  suspended: true
  /** Set if it waits only to be tried again, after this error. */
  error?: RunnerError
}

/** Does the work behind a kind of tool. */
export interface Executor {
  /**
   * Whether it is safe to call again after a crash, because it keeps its progress in the log or has no effect of its own.
   * If not, a `start` entry is noted first, and the executor must do its work inside `log.effect`.
   */
  readonly isResumable: boolean
  /** Ends as done or suspended. It rejects only when the scope is stopped. */
  execute(scope: Scope, job: Job): Promise<ToolOutcome | Suspended>
  /** The field of a `Call` that holds its progress, if it keeps any: a sub-agent's frame, or a durable tool's calls. */
  readonly keeps?: 'child' | 'inner'
  /** The agent that it runs, if any. */
  readonly subAgent?: Agent
  /** Whether `approval` hooks pass its calls by. */
  readonly skipsApproval?: boolean
  /** Whether calls of its tool run one at a time. */
  readonly isExclusive?: boolean
  /** Finds the tool of `call`, which is directly beneath `outer`, so that a decision on it can be checked. */
  locate?(scope: Scope, outer: Call, tool: Tool, call: Call, toolsOf: ToolsOfStep): Promise<Located | undefined>
  /** Set if its tool hands the conversation over. */
  readonly handoff?: { target(): Agent; findTeam(first: Agent): Map<string, Agent> }
}

/** A call's tool, if it still has one, and the scope that it runs in. */
export interface Located {
  scope: Scope
  tool: Tool | undefined
}

/** Gives the tools of a stored step. */
export type ToolsOfStep = (scope: Scope, frame: Frame, stepIndex: number) => Promise<ReadonlyMap<string, Tool>>

/** What a call that has to wait returns, up through any sub-agents to the loop. */
export const suspended: Suspended = { suspended: true }

/** Whether work ended by having to wait. */
export function isSuspended(ending: object | undefined): ending is Suspended {
  return !!ending && 'suspended' in ending
}

/** Attaches an executor to a tool's `execute`, so that a copy of the tool with another `execute` does not keep it. */
export function withExecutor<Execute extends object>(execute: Execute, executor: Executor): Execute {
  return Object.assign(execute, { '~executor': executor })
}

/** The executor that came with a tool. An ordinary function has none of its own. */
export function ownExecutor(tool: Tool | undefined): Executor | undefined {
  return (tool?.execute as { '~executor'?: Executor } | undefined)?.['~executor']
}

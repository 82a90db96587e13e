import { isAmended, type Decision } from '../../define/contracts/input.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { validateAmendment, validateOutput } from '../../define/tools/validate.ts'
import { scopeOfMaker } from '../../features/handoff/team.ts'
import { ownExecutor, type Located } from '../call/executor.ts'
import { note } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { wakeUp } from '../scope/wake-ups.ts'
import { decidedCall } from '../state/inbox.ts'
import { findRequest, frameOf, isRunning, parentOf } from '../state/tree.ts'
import type { Call, QueuedInput } from '../state/types.ts'
import { toolsOfStoredStep } from '../step/stored-step.ts'

/**
 * Applies each decision in the inbox that is on a call of the turn, or on a background call that is running, and drops
 * those that cannot be used. Any other stays there until its call is tried, under its own caller's context.
 */
export async function applyQueuedDecisions(root: Scope): Promise<void> {
  const { state } = root
  for (const queued of state.inbox) {
    const call = queued.decision && state.inbox.includes(queued) && decidedCall(state, queued.decision)
    if (!call || (call.background && !isRunning(call))) continue
    // An abort stops the turn, and not the background.
    const scope = call.background ? { ...root, stopper: root.clock.runStopper } : root
    const problem = await applyDecision(scope, queued)
    if (problem) note(root, { type: 'withdraw', id: queued.id, problem })
  }
}

/** Notes a decision, or says why its tool's schemas refuse it. Its request then stays open. */
export async function applyDecision(root: Scope, input: QueuedInput): Promise<string | undefined> {
  const decision = input.decision as Decision
  const wasSent = root.state.inbox.includes(input)
  const problem = await untilStopped(root.stopper, problemWith(root, decision))
  // Meanwhile its request may have expired, or its sender withdrawn it.
  if (wasSent && !root.state.inbox.includes(input)) return undefined
  if (problem) return problem
  note(root, { type: 'decision', decision, ...(wasSent && { sentAt: input.at }) })
  wakeUp(root.wakeUps)
  return undefined
}

async function problemWith(root: Scope, decision: Decision): Promise<string | undefined> {
  if (decision.type !== 'answer' && !isAmended(decision)) return undefined
  const call = findRequest(root.state, decision.id)?.call
  const tool = call && (await locate(root, call))?.tool
  if (!tool) return undefined
  if (decision.type === 'answer') return (await validateOutput(tool, decision.output)).error
  return (await validateAmendment(tool, decision.amendedInput)).error
}

/** Walks down from the root agent to the one that made a call, and finds the call's tool there. */
async function locate(root: Scope, call: Call): Promise<Located | undefined> {
  const { state } = root
  const parent = parentOf(state, call)
  if (parent) {
    const { scope, tool } = (await locate(root, parent)) ?? {}
    return scope && tool && ownExecutor(tool)?.locate?.(scope, parent, tool, call, toolsOfStoredStep)
  }
  const scope = scopeOfMaker(root, call)
  return (
    scope && { scope, tool: (await toolsOfStoredStep(scope, frameOf(state, call), call.stepIndex)).get(call.item.name) }
  )
}

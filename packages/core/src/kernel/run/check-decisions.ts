import { ownExecutor, type Located } from '../call/executor.ts'
import { isAmended, type Decision } from '../../define/contracts/input.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { scopeOfMember } from '../../features/handoff/team.ts'
import type { Scope } from '../scope/scope.ts'
import { findRequest, frameOf, parentOf } from '../state/tree.ts'
import type { Call } from '../state/types.ts'
import { toolsOfStoredStep } from '../step/stored-step.ts'
import { validateAmendment, validateOutput } from '../../define/tools/validate.ts'

/** Why a decision cannot be used, if its tool's schemas refuse it. It is then not applied, and its request stays open. */
export async function problemWith(root: Scope, decision: Decision): Promise<string | undefined> {
  if (decision.type !== 'answer' && !isAmended(decision)) return undefined
  const call = findRequest(root.state, decision.id)?.call
  const tool = call && (await locate(root, call))?.tool
  if (!tool) return undefined
  if (decision.type === 'answer') return (await untilStopped(root.stopper, validateOutput(tool, decision.output))).error
  return (await untilStopped(root.stopper, validateAmendment(tool, decision.amendedInput))).error
}

/** Walks down from the root agent to the one that made a call, and finds the call's tool there. */
async function locate(root: Scope, call: Call): Promise<Located | undefined> {
  const { state } = root
  const parent = parentOf(state, call)
  if (parent) {
    const { scope, tool } = (await locate(root, parent)) ?? {}
    return scope && tool && ownExecutor(tool)?.locate?.(scope, parent, tool, call, toolsOfStoredStep)
  }
  const scope = scopeOfMember(root, call.agent)
  return (
    scope && { scope, tool: (await toolsOfStoredStep(scope, frameOf(state, call), call.stepIndex)).get(call.item.name) }
  )
}

import { callHook } from '../../define/agent/plugin.ts'
import { messageOf } from '../../define/contracts/errors.ts'
import { isAmended } from '../../define/contracts/input.ts'
import { failure, type ToolOutcome } from '../../define/contracts/items.ts'
import { toJson } from '../../define/contracts/json.ts'
import { copyData } from '../../define/contracts/state.ts'
import { throwIfStopped, untilStopped } from '../../define/contracts/stopper.ts'
import type { Scope } from '../scope/scope.ts'
import { requestOf } from '../state/tree.ts'
import type { Call } from '../state/types.ts'
import type { Tool } from '../../define/tools/types.ts'
import { validateAmendment, validateCall, validateOutput } from '../../define/tools/validate.ts'
import type { Draft } from './draft.ts'
import type { Checked } from './next-action.ts'
import { callInfo, toolContext } from './tool-context.ts'

/** Runs the app's checks on a call: its tool's schemas, then whoever may want it approved. A throw fails the call. */
export async function checkCall(scope: Scope, call: Call, tool: Tool, draft: Draft): Promise<Checked> {
  const { stopper } = scope
  try {
    const decision = requestOf(call)?.decision
    // `answer()` has already told real content from data that looks like it, so its output is only copied.
    if (decision?.type === 'answer')
      return { outcome: await untilStopped(stopper, validateOutput(tool, decision.output, toJson)) }

    const validated = await untilStopped(stopper, validateArguments(tool, call))
    if (!validated.ok) return { outcome: validated }
    const input = validated.output
    // Hooks have not seen amended arguments, and may still forbid the call by throwing.
    const isAmendment = isAmended(decision) && call.starts.length === 0
    if (call.child || call.inner || (call.approval && !isAmendment)) return { input, needsApproval: false }
    const hasHooks = typeof tool.approval === 'function' || scope.plugins.some((plugin) => plugin.approval)
    const isWanted = hasHooks
      ? await scope.journal.callOut(scope, () => askHooks(scope, call, tool, input, draft))
      : tool.approval
    return { input, needsApproval: !!isWanted && !call.approval }
  } catch (error) {
    throwIfStopped(stopper)
    return { outcome: failure('failed', `The call did not run. ${messageOf(error)}`) }
  }
}

/** A call's input: what its schema makes of the model's arguments, or of those that were approved in their place. */
export function validateArguments(tool: Tool, { item, approval }: Call): ToolOutcome | Promise<ToolOutcome> {
  return isAmended(approval?.decision)
    ? validateAmendment(tool, approval.decision.amendedInput)
    : validateCall(tool, item)
}

/** Whether the tool, or a plugin of this agent or of one above it, wants a person to approve the call. */
async function askHooks(scope: Scope, call: Call, tool: Tool, input: unknown, draft: Draft): Promise<boolean> {
  const { approval } = tool
  const ctx = toolContext(scope, { call, draft, idempotencyKey: call.key })
  let isNeeded = typeof approval === 'function' ? await approval(copyData(input), ctx) : approval
  // All are asked, so that a hook which forbids the call by throwing is not passed over.
  for (const plugin of scope.plugins) {
    if (!plugin.approval) continue
    if (await callHook(plugin.name, 'approval', () => plugin.approval?.(callInfo(call, tool, input), ctx)))
      isNeeded = true
  }
  return !!isNeeded
}

import { callHook } from '../../define/agent/plugin.ts'
import { messageOf } from '../../define/contracts/errors.ts'
import { isAmended } from '../../define/contracts/input.ts'
import { failure, type ToolOutcome } from '../../define/contracts/items.ts'
import { canonicalJson, toJson } from '../../define/contracts/json.ts'
import { copyData } from '../../define/contracts/state.ts'
import { throwIfStopped, untilStopped } from '../../define/contracts/stopper.ts'
import type { Tool } from '../../define/tools/types.ts'
import { validateAmendment, validateCall, validateOutput } from '../../define/tools/validate.ts'
import { callOut } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { outcomeUnknown } from '../state/closing.ts'
import { requestOf } from '../state/tree.ts'
import type { CachedResult, Call, PersonRequest } from '../state/types.ts'
import { ownExecutor } from './executor.ts'
import { callInfo, toolContext, type Draft } from './tool-context.ts'

/** What is next for an open call. */
export type CallAction =
  | { type: 'settle'; outcome: ToolOutcome }
  | { type: 'wait' }
  | { type: 'ask'; kind: PersonRequest['kind']; input: unknown; tool: Tool }
  | { type: 'start'; tool: Tool; input: unknown }

/** The app's schemas and approval hooks must be consulted before the action is known. */
export interface NeedsCheck {
  type: 'check'
  tool: Tool
}

/** What those said: either they end the call, or they give its input. */
export type Checked = { outcome: ToolOutcome } | { input: unknown; needsApproval: boolean }

/** What bears on a call, besides the call itself. */
export interface Circumstances {
  now: number
  /** Whether an earlier sequential call is waiting, so that this one may ask for approval but not start. */
  isHeld: boolean
  /** The result of an equal call, which this one could reuse. */
  cached: CachedResult | undefined
}

/** How often an idempotent call may start, so that one which crashes its process does not do so for ever. */
const maxStarts = 3

/** What the log alone says about a call: that it is over, that it must wait, or that it needs checking. */
export function actionFromLog(call: Call, tool: Tool | undefined, now: number): CallAction | NeedsCheck {
  if (call.starts.length > 0 && !mayStartAgain(call, tool)) return settle(call, outcomeUnknown(call))
  const request = requestOf(call)
  const rejection = request && rejectionOf(request, now)
  if (rejection) return settle(call, rejection)
  if (request && !request.decision) return { type: 'wait' }
  if (!tool || hasChangedKind(call, tool)) {
    return settle(call, failure('unknown_tool', `The tool "${call.item.name}" is no longer available.`))
  }
  return { type: 'check', tool }
}

/** What is next for a call that has been checked. */
export function actionAfterCheck(call: Call, tool: Tool, checked: Checked, circumstances: Circumstances): CallAction {
  if ('outcome' in checked) return settle(call, checked.outcome)
  const { input, needsApproval } = checked
  // A deploy may have changed what the schema makes of the arguments.
  if (call.approval && canonicalJson(approvedInput(call.approval)) !== canonicalJson(input)) {
    return settle(
      call,
      failure('invalid_input', 'The call did not run: its input is no longer the one that was approved.'),
    )
  }
  if (needsApproval) return { type: 'ask', kind: 'approval', input, tool }
  const reused = reusableOutcome(call, tool, circumstances)
  if (reused) return settle(call, reused)
  if (!tool.execute) return { type: 'ask', kind: 'answer', input, tool }
  return circumstances.isHeld ? { type: 'wait' } : { type: 'start', tool, input }
}

/** Whether a deploy has made the tool of a call that has begun into another kind, which would start from scratch. */
function hasChangedKind({ child, inner }: Call, tool: Tool): boolean {
  const keeps = ownExecutor(tool)?.keeps
  return (!!child && keeps !== 'child') || (!!inner && keeps !== 'inner')
}

function approvedInput({ decision, input }: PersonRequest): unknown {
  return isAmended(decision) ? decision.amendedInput : input
}

/** Once a call has started, any reason to refuse it comes too late: saying that it did not run would be untrue. */
function settle(call: Call, outcome: ToolOutcome): CallAction {
  return { type: 'settle', outcome: call.starts.length > 0 ? outcomeUnknown(call) : outcome }
}

/** After a crash, a call runs again only if its tool is marked idempotent, both now and each time that it started. */
function mayStartAgain({ starts }: Call, tool: Tool | undefined): boolean {
  const isIdempotent = tool?.execute && (tool.idempotent || tool.readOnly)
  return !!isIdempotent && starts.length < maxStarts && starts.every((start) => start.idempotent)
}

function rejectionOf({ kind, decision, expiresAt = Infinity }: PersonRequest, now: number): ToolOutcome | undefined {
  if (decision?.type === 'deny') {
    const { reason } = decision
    const denial = failure('denied', 'The call was denied and did not run.')
    return reason ? { ...denial, error: `${denial.error} Reason: ${reason}`, reason } : denial
  }
  if ((decision?.at ?? now) < expiresAt) return undefined
  if (kind === 'answer') return failure('expired', 'The request expired before anyone answered it.')
  return failure('expired', 'The request for approval expired, and the call did not run.')
}

function reusableOutcome(call: Call, tool: Tool, { cached, now }: Circumstances): ToolOutcome | undefined {
  if (!cached?.result.ok || call.child || call.inner || call.starts.length > 0 || isAmended(call.approval?.decision))
    return undefined
  // The output of a handoff only says that it happened, so reusing it would hand nothing over.
  if (ownExecutor(tool)?.handoff) return undefined
  const { output, sources } = cached.result
  const ttlMs = typeof tool.cache === 'object' ? tool.cache.ttlMs : Infinity
  return now - cached.at < ttlMs ? { ok: true, output, ...(sources && { sources }) } : undefined
}

/** Runs the app's checks on a call: its tool's schemas, then whoever may want it approved. A throw fails the call. */
export async function checkCall(scope: Scope, call: Call, tool: Tool, draft: Draft): Promise<Checked> {
  const { stopper } = scope
  try {
    const decision = requestOf(call)?.decision
    // `answer()` has already told real content from data that looks like it, so its output is only copied.
    if (decision?.type === 'answer') {
      return { outcome: await untilStopped(stopper, validateOutput(tool, decision.output, toJson)) }
    }

    const validated = await untilStopped(stopper, validateArguments(tool, call))
    if (!validated.ok) return { outcome: validated }
    const input = validated.output
    // Hooks have not seen amended arguments, and may still forbid the call by throwing.
    const isAmendment = isAmended(decision) && call.starts.length === 0
    const isPastApproval = call.child || call.inner || (call.approval && !isAmendment)
    if (isPastApproval || ownExecutor(tool)?.skipsApproval) return { input, needsApproval: false }
    const hasHooks = typeof tool.approval === 'function' || scope.plugins.some((plugin) => plugin.approval)
    const isWanted = hasHooks ? await callOut(scope, () => askHooks(scope, call, tool, input, draft)) : tool.approval
    return { input, needsApproval: !!isWanted && !call.approval }
  } catch (error) {
    throwIfStopped(stopper)
    draft.cause = error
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

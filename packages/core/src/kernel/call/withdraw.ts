import * as v from 'valibot'
import { failure, type ToolResultItem } from '../../define/contracts/items.ts'
import { once } from '../../define/contracts/options.ts'
import { defineTool } from '../../define/tools/define.ts'
import { listTools, type ToolList } from '../../define/tools/list.ts'
import type { Tool } from '../../define/tools/types.ts'
import { note } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { cancellationOf } from '../state/closing.ts'
import { callerOf, isOpenInBackground, ownBackgroundCalls } from '../state/tree.ts'
import type { Call, Step, ThreadState } from '../state/types.ts'
import { withExecutor, type Executor } from './executor.ts'

// A new message cancels no request, so the agent needs a way to do so when the user says "never mind".

const name = 'withdraw_request'
const maxArgumentsShown = 200

const parameters = once(() => v.object({ toolCallId: v.string() }))

const executor: Executor = {
  isResumable: true,
  skipsApproval: true,
  async execute(scope, { input }) {
    const { toolCallId } = input as { toolCallId: string }
    const call = scope.state.calls.get(toolCallId)
    if (!call?.background || callerOf(scope.state, call) !== scope.info.caller) {
      return failure('invalid_input', `No call with that id waits in the background. ${listWaiting(scope.state)}`)
    }
    if (!call.result) for (const fact of cancellationOf(call, 'it was withdrawn')) note(scope, fact)
    const { ok, code, error } = call.result as ToolResultItem
    if (code === 'cancelled' || code === 'outcome_unknown') return { ok: true, output: `"${call.item.name}": ${error}` }
    return failure('failed', `It is too late: "${call.item.name}" has already ${ok ? 'succeeded' : `ended (${code})`}.`)
  },
}

/** The tool with which the root agent ends one of its caller's background calls. */
function withdrawalTool(state: ThreadState): Tool {
  return defineTool({
    name,
    description: `Withdraws a call that waits in the background, if the user no longer wants it. ${listWaiting(state)}`,
    parameters: parameters(),
    execute: withExecutor(() => {}, executor),
  })
}

/** A step's tools, followed by the one that withdraws if there is something to withdraw. An app's own of that name stands. */
export function withWithdrawal({ state, frame }: Scope, toolList: ToolList): ToolList {
  if (frame.path.length > 0 || toolList.byName.has(name) || waitingCalls(state).length === 0) return toolList
  return listTools([{ from: 'Pawl', tools: [...toolList.tools, withdrawalTool(state)] }])
}

/** The tools of a stored step, which may have been offered that one. */
export function withStoredWithdrawal(
  { state }: Scope,
  tools: ReadonlyMap<string, Tool>,
  { calls }: Step,
): ReadonlyMap<string, Tool> {
  const isMissing = !tools.has(name) && calls.some(({ item, path }) => item.name === name && path.length === 0)
  return isMissing ? new Map(tools).set(name, withdrawalTool(state)) : tools
}

function waitingCalls(state: ThreadState): Call[] {
  return ownBackgroundCalls(state).filter(isOpenInBackground)
}

function listWaiting(state: ThreadState): string {
  const lines = waitingCalls(state).map(
    ({ item }) =>
      `- toolCallId "${item.id}": ${item.name} ${item.arguments.slice(0, maxArgumentsShown).toWellFormed()}`,
  )
  return ['The calls that wait:', ...lines].join('\n')
}

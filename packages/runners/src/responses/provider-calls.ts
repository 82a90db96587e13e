import type { HostedCall, ToolResultItem } from 'pawl'
import { argumentsText } from '../wire/calls.ts'
import { hostedOutcome } from '../wire/hosted.ts'
import { resultText } from '../wire/items.ts'
import { asText, type Payload } from '../wire/json.ts'
import type { OfferedTool } from '../wire/provider-tools.ts'
import { patchOutput, shellOutput } from '../wire/tool-outputs.ts'
import type { Slot } from './output.ts'

/** Tells what the items of one response are, other than messages, reasoning and calls of functions. */
export interface ProviderCalls {
  /** The name of the agent's tool, if the item is a call that Pawl is to run. */
  ownName(item: Payload): string | undefined
  /** What the item says of a call that the provider runs. Until it `isDone`, that is only that the call has begun. */
  hosted(item: Payload, isDone: boolean): HostedCall | undefined
}

/** For each kind of call that Pawl can run, the field that holds its input. */
const inputFields: Record<string, string> = {
  shell_call: 'action',
  local_shell_call: 'action',
  apply_patch_call: 'operation',
  custom_tool_call: 'input',
}

/** The arguments of a call that Pawl is to run. */
export function ownArguments(item: Payload): string {
  const field = inputFields[item.type]!
  return JSON.stringify({ [field]: item[field] })
}

/** Sorts items by the tools that were `offered`. */
export function providerCalls(offered: OfferedTool[], provider: string): ProviderCalls {
  let latest: HostedCall | undefined

  function toolOf(item: Payload): OfferedTool | undefined {
    const kind = kindOf(item).replace('custom_tool', 'custom')
    return offered.find(
      ({ definition: { type, name, server_label } }) =>
        `${type}`.startsWith(kind) && (kind !== 'custom' || name === item.name) && server_label === item.server_label,
    )
  }

  function isForClient(item: Payload): boolean {
    // xAI reports its own searches as calls of custom tools.
    if (item.type === 'custom_tool_call') return provider !== 'x_ai'
    if (item.type === 'shell_call') return !isInContainer(item) && toolOf(item)?.hosted === false
    return Object.hasOwn(inputFields, item.type) || item.type === 'computer_call' || item.execution === 'client'
  }

  return {
    ownName(item) {
      const tool = Object.hasOwn(inputFields, item.type) && isForClient(item) ? toolOf(item) : undefined
      return tool?.hosted ? undefined : tool?.name
    },
    hosted(item, isDone) {
      const { type, id, call_id, status, error, arguments: input, result, results, output, outputs, ...fields } = item
      if (type === 'function_call' || !/_call$|_output$|^program$/.test(type) || isForClient(item)) return undefined
      const name = toolOf(item)?.name ?? (asText(item.name) || kindOf(item))
      const call: HostedCall = { id: asText(call_id ?? id), name }
      if (!isDone) return call
      // An image goes in a message, and is not kept twice.
      const outcome = hostedOutcome(
        type === 'image_generation_call'
          ? null
          : (output ?? outputs ?? results ?? result ?? item.tools ?? item.action?.sources),
        error ?? (status === 'failed' && 'The provider reported that the call failed.'),
      )
      if (type.endsWith('_output')) return { ...call, id: asText(call_id) || (latest?.id ?? call.id), outcome }
      const { fingerprint, ...shown } = fields
      latest = { ...call, arguments: argumentsText(input) || JSON.stringify(shown) }
      // These have their outcome in an item of its own.
      return /^(shell_call|tool_search_call|program)$/.test(type) ? latest : { ...latest, outcome }
    },
  }
}

function kindOf({ type }: Payload): string {
  return `${type}`.replace(/(_call)?(_output)?$/, '')
}

function isInContainer({ environment }: Payload): boolean {
  return asText(environment?.type).startsWith('container')
}

/** Whether an item that Pawl is not to run waits for an answer all the same. */
export function waitsForAnswer({ item, hosted }: Slot, slots: Slot[]): boolean {
  if (item.type !== 'shell_call') return !hosted && /_call$|_approval_request$/.test(item.type)
  return !slots.some((other) => other.item.type === 'shell_call_output' && other.item.call_id === item.call_id)
}

/** The item that answers `call`, which is one of those that Pawl runs. */
export function outputItem(call: Payload, result: ToolResultItem, callId: string): Payload {
  const common = { type: `${call.type}_output`, call_id: callId, caller: call.caller ?? undefined }
  switch (call.type) {
    case 'shell_call':
      return { ...common, output: shellOutput(result), max_output_length: call.action?.max_output_length ?? undefined }
    case 'apply_patch_call':
      return { ...common, ...patchOutput(result) }
    case 'local_shell_call':
      return { ...common, id: callId, output: resultText(result) }
    default:
      return { ...common, output: resultText(result) }
  }
}

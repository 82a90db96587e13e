import * as v from 'valibot'
import type { AgentPlugin } from '../../define/agent/plugin.ts'
import { compose, markHandled, type Middleware } from '../../define/contracts/compose.ts'
import { messageOf, PawlError, PluginError, RunnerError } from '../../define/contracts/errors.ts'
import {
  assistantText,
  isFromModel,
  isUserMessage,
  itemSchema,
  type Item,
  type MessageItem,
} from '../../define/contracts/items.ts'
import { describeMismatch, finiteNumber, once, recordOf } from '../../define/contracts/options.ts'
import { finishReasons, type RunnerContext, type RunnerResult } from '../../define/contracts/runner.ts'
import { signalOf, untilStopped } from '../../define/contracts/stopper.ts'
import { usageSchema } from '../../define/contracts/usage.ts'
import { throwUnlessRunning } from '../scope/clock.ts'
import type { Scope } from '../scope/scope.ts'
import { failAttempt, noteSpent, report, voidDeltas, type OpenResponse } from './open-response.ts'
import { hasHostedEffect, innermostLast, isRegenerating, providerToolsOf } from './plan.ts'
import { stepContext } from './step-context.ts'
import { storedHistory, storedHistoryKey } from './stored-history.ts'

const resultSchema = once((): v.GenericSchema<unknown, RunnerResult> => {
  const usage = usageSchema(v.strictObject)
  return v.strictObject({
    items: v.array(v.pipe(itemSchema(), v.check(isFromModel, 'must be something that a model says'))),
    finishReason: v.optional(v.picklist(finishReasons)),
    usage: v.optional(usage),
    cacheWriteTokens: v.optional(finiteNumber()),
    usageByModel: v.optional(recordOf(usage)),
    model: v.optional(v.string()),
    provider: v.optional(v.string()),
  })
})

/** A response is dropped, because a steering message reached the store before what the model was shown did. */
export class OvertakenError extends Error {}

/**
 * Calls the agent's runner with the response's plan, through the `wrapRunner` hooks, and checks what each returns.
 * The call goes ahead of the store, but its response is used only once all that the model was shown is stored.
 */
export async function callRunner(response: OpenResponse): Promise<RunnerResult> {
  const { scope } = response
  const isOvertaken = markHandled(scope.log.commit().then(scope.memo.isSteered))
  // A call with an effect could not be dropped afterwards.
  if (hasHostedEffect(response.plan)) await untilStopped(scope.stopper, isOvertaken)
  if (scope.memo.isSteered?.()) throw new OvertakenError()
  const wrappers = scope.plugins.filter((plugin) => plugin.wrapRunner)
  const result = await (wrappers.length === 0
    ? askRunner(response, requestFor(response))
    : untilStopped(scope.stopper, callThroughHooks(response, wrappers)))
  // From here on a response that is not used has been paid for all the same.
  response.spent = { usage: result.usage ?? {}, model: result.model }
  if (mayBeAfterStop(scope, result)) await untilStopped(scope.stopper, scope.log.catchUp())
  if (await untilStopped(scope.stopper, isOvertaken)) {
    voidDeltas(response)
    throw new OvertakenError()
  }
  response.spent = undefined
  return result
}

/** Whether to look for a Stop before using a response, which would be stored whole even behind one. */
function mayBeAfterStop({ listeners, frame, clock }: Scope, { items }: RunnerResult): boolean {
  // Any number of sub-agents may be writing, so the last queries are not spent on them.
  if (frame.path.length > 0 && clock.isRunningOut?.()) return false
  return !!listeners.live?.mayHaveMissedStop() && items.some(({ type }) => type !== 'tool_call')
}

async function callThroughHooks(response: OpenResponse, wrappers: readonly AgentPlugin<any>[]): Promise<RunnerResult> {
  let runnerText: string | undefined
  const layers = innermostLast(wrappers).map((plugin) => layerOf(response.scope, plugin))
  const result = await compose(layers, async (request) => {
    const answered = await askRunner(response, request)
    runnerText = assistantText(answered.items)
    return answered
  })(requestFor(response))
  // A hook may have put an answer of its own in place of the one that was streamed.
  const text = assistantText(result.items)
  const isFromLastAttempt = text === runnerText && response.attempts === 1
  if (!isFromLastAttempt && (runnerText === undefined || text !== response.sent.text)) voidDeltas(response)
  return result
}

function layerOf(scope: Scope, plugin: AgentPlugin<any>): Middleware<RunnerContext, RunnerResult> {
  return async (request, next) => {
    try {
      return checkResult(await plugin.wrapRunner?.(request, next, stepContext(scope)), (problem) => new Error(problem))
    } catch (cause) {
      throw cause instanceof PawlError ? cause : new PluginError(plugin.name, 'wrapRunner', cause)
    }
  }
}

function askRunner(response: OpenResponse, request: RunnerContext): Promise<RunnerResult> {
  const { scope } = response
  const { log, stopper } = scope
  const begin = hasHostedEffect(response.plan) ? log.effect : log.goAhead
  return begin(stopper, () => untilStopped(stopper, ask()))

  async function ask(): Promise<RunnerResult> {
    throwUnlessRunning(scope)
    noteSpent(response)
    voidDeltas(response)
    const attempt = ++response.attempts
    // An attempt that a hook has given up on may still be streaming.
    const emit: RunnerContext['emit'] = (event) => (attempt === response.attempts ? request.emit(event) : undefined)
    const given = { ...request, items: forModel(request.items), input: request.input && forModel(request.input), emit }
    // A runner that never looks at the provider's tools, as one written before there were any, cannot have sent them.
    let unseen = request.providerTools
    if (unseen)
      Object.defineProperty(given, 'providerTools', { get: () => ((unseen = undefined), request.providerTools) })
    try {
      const result = checkResult(await response.plan.runner(given), runnerFault)
      for (const { name } of unseen ?? [])
        emit({
          type: 'warning',
          code: 'tool_left_out',
          message: `The runner does not take provider tools, such as "${name}".`,
        })
      response.isFilteredByProvider = result.finishReason === 'filtered'
      if (attempt === response.attempts) response.spent = undefined
      return result
    } catch (cause) {
      response.hasRunnerFailed = true
      // A hook may try again, and that response starts its own calls.
      if (!response.isOver && attempt === response.attempts) failAttempt(response)
      throw cause instanceof PawlError ? cause : new RunnerError(`The runner failed: ${messageOf(cause)}`, { cause })
    }
  }
}

// Runners keep an item's wire text by its identity, so each message must always give the same copy.
const copiesForModel = new WeakMap<Item, Item>()

const cutShortNote = '\n\n[The user stopped this answer here.]'

/** Items without what their messages hold for the app and its pages, and with a note on each answer that was stopped. */
function forModel(items: readonly Item[]): readonly Item[] {
  const hasAppData = (item: Item): item is MessageItem =>
    item.type === 'message' && (item.metadata ?? item.data ?? item.cutShort) !== undefined
  if (!items.some(hasAppData)) return items
  return items.map((item) => {
    if (!hasAppData(item)) return item
    const { metadata: _metadata, data: _data, ...copy } = item
    if (copy.cutShort && typeof copy.content === 'string') copy.content += cutShortNote
    if (!copiesForModel.has(item)) copiesForModel.set(item, copy)
    return copiesForModel.get(item) as Item
  })
}

function runnerFault(problem: string): RunnerError {
  return new RunnerError(`The runner is at fault. ${problem}`, { kind: 'protocol' })
}

function requestFor(response: OpenResponse): RunnerContext & { [storedHistoryKey]: unknown } {
  const { stopper, info } = response.scope
  const { instructions, history, toolList, params } = response.plan
  return {
    instructions,
    items: history,
    input: inputOf(response.scope),
    tools: toolList.definitions,
    providerTools: toolList.providerTools[0] && providerToolsOf(response.plan),
    params,
    signal: signalOf(stopper),
    threadId: info.threadId,
    turnId: info.turnId,
    emit: (event) => report(response, event),
    [storedHistoryKey]: () => storedHistory(response.scope),
  }
}

function inputOf(scope: Scope): readonly Item[] {
  const { input, interjections, memory } = scope.frame
  // A new answer is to the message that the old one answered.
  if (isRegenerating(scope)) return memory.history.filter(isUserMessage).slice(-1)
  return interjections ? input.concat(...interjections.map(({ items }) => items)) : input
}

function checkResult(result: unknown, toError: (problem: string) => Error): RunnerResult {
  const parsed = v.safeParse(resultSchema(), result)
  if (!parsed.success)
    throw toError(`It must return { items, finishReason?, usage? }: ${describeMismatch(parsed.issues)}.`)
  const { cacheWriteTokens, ...checked } = parsed.output
  return cacheWriteTokens ? { ...checked, usage: { ...checked.usage, cacheWriteTokens } } : checked
}

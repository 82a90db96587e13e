import * as v from 'valibot'
import type { AgentPlugin } from '../../define/agent/plugin.ts'
import { compose, markHandled, type Middleware } from '../../define/contracts/compose.ts'
import { messageOf, PawlError, PluginError, RunnerError } from '../../define/contracts/errors.ts'
import { assistantText, isFromModel, itemSchema, type Item, type MessageItem } from '../../define/contracts/items.ts'
import { describeMismatch, once, recordOf } from '../../define/contracts/options.ts'
import { finishReasons, type RunnerContext, type RunnerResult } from '../../define/contracts/runner.ts'
import { signalOf, untilStopped } from '../../define/contracts/stopper.ts'
import { usageSchema } from '../../define/contracts/usage.ts'
import { throwUnlessRunning } from '../scope/clock.ts'
import type { Scope } from '../scope/scope.ts'
import { failAttempt, noteSpent, report, voidDeltas, type LiveResponse } from './live-response.ts'
import { hasHostedEffect, innermostLast, providerToolsOf } from './plan.ts'
import { stepContext } from './step-context.ts'
import { storedHistory, storedHistoryKey } from './stored-history.ts'

const resultSchema = once((): v.GenericSchema<unknown, RunnerResult> => {
  const usage = usageSchema(v.strictObject)
  return v.strictObject({
    items: v.array(v.pipe(itemSchema(), v.check(isFromModel, 'must be something that a model says'))),
    finishReason: v.optional(v.picklist(finishReasons)),
    usage: v.optional(usage),
    cacheWriteTokens: v.optional(v.pipe(v.number(), v.finite())),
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
export async function callRunner(live: LiveResponse): Promise<RunnerResult> {
  const { scope } = live
  const isOvertaken = markHandled(scope.log.commit().then(scope.memo.isSteered))
  // A call with an effect could not be dropped afterwards.
  if (hasHostedEffect(live.plan)) await untilStopped(scope.stopper, isOvertaken)
  if (scope.memo.isSteered?.()) throw new OvertakenError()
  const wrappers = scope.plugins.filter((plugin) => plugin.wrapRunner)
  const result = await (wrappers.length === 0
    ? askRunner(live, requestFor(live))
    : untilStopped(scope.stopper, callThroughHooks(live, wrappers)))
  // From here on a response that is not used has been paid for all the same.
  live.spent = { usage: result.usage ?? {}, model: result.model }
  if (await untilStopped(scope.stopper, isOvertaken)) {
    voidDeltas(live)
    throw new OvertakenError()
  }
  live.spent = undefined
  return result
}

async function callThroughHooks(live: LiveResponse, wrappers: readonly AgentPlugin<any>[]): Promise<RunnerResult> {
  let runnerText: string | undefined
  const layers = innermostLast(wrappers).map((plugin) => layerOf(live.scope, plugin))
  const result = await compose(layers, async (request) => {
    const answered = await askRunner(live, request)
    runnerText = assistantText(answered.items)
    return answered
  })(requestFor(live))
  // A hook may have put an answer of its own in place of the one that was streamed.
  const text = assistantText(result.items)
  const isFromLastAttempt = text === runnerText && live.attempts === 1
  if (!isFromLastAttempt && (runnerText === undefined || text !== live.sent.text)) voidDeltas(live)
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

function askRunner(live: LiveResponse, request: RunnerContext): Promise<RunnerResult> {
  const { scope } = live
  const { log, stopper } = scope
  const begin = hasHostedEffect(live.plan) ? log.effect : log.goAhead
  return begin(stopper, () => untilStopped(stopper, ask()))

  async function ask(): Promise<RunnerResult> {
    throwUnlessRunning(scope)
    noteSpent(live)
    voidDeltas(live)
    const attempt = ++live.attempts
    // An attempt that a hook has given up on may still be streaming.
    const emit: RunnerContext['emit'] = (event) => (attempt === live.attempts ? request.emit(event) : undefined)
    try {
      const result = checkResult(
        await live.plan.runner({
          ...request,
          items: forModel(request.items),
          input: request.input && forModel(request.input),
          emit,
        }),
        runnerFault,
      )
      live.isFilteredByProvider = result.finishReason === 'filtered'
      if (attempt === live.attempts) live.spent = undefined
      return result
    } catch (cause) {
      live.hasRunnerFailed = true
      // A hook may try again, and that response starts its own calls.
      if (!live.isOver && attempt === live.attempts) failAttempt(live)
      throw cause instanceof PawlError ? cause : new RunnerError(`The runner failed: ${messageOf(cause)}`, { cause })
    }
  }
}

// Runners keep an item's wire text by its identity, so each message must always give the same copy.
const copiesForModel = new WeakMap<Item, Item>()

/** Items without what their messages hold for the app and its pages. */
function forModel(items: readonly Item[]): readonly Item[] {
  const hasAppData = (item: Item): item is MessageItem =>
    item.type === 'message' && (item.metadata ?? item.data) !== undefined
  if (!items.some(hasAppData)) return items
  return items.map((item) => {
    if (!hasAppData(item)) return item
    const { metadata: _metadata, data: _data, ...copy } = item
    if (!copiesForModel.has(item)) copiesForModel.set(item, copy)
    return copiesForModel.get(item) as Item
  })
}

function runnerFault(problem: string): RunnerError {
  return new RunnerError(`The runner is at fault. ${problem}`, { kind: 'protocol' })
}

function requestFor(live: LiveResponse): RunnerContext & { [storedHistoryKey]: unknown } {
  const { stopper, info, frame } = live.scope
  const { instructions, history, toolList, params } = live.plan
  return {
    instructions,
    items: history,
    input: frame.interjections ? frame.input.concat(...frame.interjections.map(({ items }) => items)) : frame.input,
    tools: toolList.definitions,
    providerTools: toolList.providerTools[0] && providerToolsOf(live.plan),
    params,
    signal: signalOf(stopper),
    threadId: info.threadId,
    turnId: info.turnId,
    emit: (event) => report(live, event),
    [storedHistoryKey]: () => storedHistory(live.scope),
  }
}

function checkResult(result: unknown, toError: (problem: string) => Error): RunnerResult {
  const parsed = v.safeParse(resultSchema(), result)
  if (!parsed.success)
    throw toError(`It must return { items, finishReason?, usage? }: ${describeMismatch(parsed.issues)}.`)
  const { cacheWriteTokens, ...checked } = parsed.output
  return cacheWriteTokens ? { ...checked, usage: { ...checked.usage, cacheWriteTokens } } : checked
}

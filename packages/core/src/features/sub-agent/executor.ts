import type { Agent } from '../../define/agent/agent.ts'
import { content, type Content } from '../../define/contracts/content.ts'
import { MaxToolIterationsError, OutputError, RunnerError } from '../../define/contracts/errors.ts'
import { failure, filesIn, type Item, type MessageItem, type ToolOutcome } from '../../define/contracts/items.ts'
import type { Ending, TurnResult } from '../../define/contracts/result.ts'
import { throwIfStopped } from '../../define/contracts/stopper.ts'
import type { ToolContext } from '../../define/tools/types.ts'
import { outcomeOfReturn, withTimeout } from '../../kernel/call/execute.ts'
import { isSuspended, suspended, type Executor, type Job, type Suspended } from '../../kernel/call/executor.ts'
import { toolContext, trialDraft } from '../../kernel/call/tool-context.ts'
import { runAgent } from '../../kernel/loop/loop.ts'
import { callOut, note } from '../../kernel/scope/facts.ts'
import { enterAgent, type Scope } from '../../kernel/scope/scope.ts'
import { failuresOf, maxFailures } from '../../kernel/state/status.ts'
import { itemsOf, namesDownTo, textOf, topCallOf } from '../../kernel/state/tree.ts'
import type { Frame } from '../../kernel/state/types.ts'

/** A sub-agent's part in a turn, once it has ended. */
export type SubAgentResult<Output = unknown> = Exclude<Ending<Output>, { status: 'paused' }> &
  Pick<TurnResult, 'text' | 'items' | 'toolResults'>

/** The agent behind a tool made by `asTool`, and how it is run. */
export interface SubAgent {
  agent: Agent
  history: 'fresh' | 'keep' | 'inherit'
  onError: 'report' | 'interrupt'
  /** The message that starts it, given the tool's validated input. */
  firstMessage(input: unknown): Promise<MessageItem>
  toOutput: ((result: SubAgentResult, ctx: ToolContext) => unknown) | undefined
}

/** Runs an agent beneath a call. Its steps go into the log one by one, so it resumes where it was. */
export function subAgentExecutor(subAgent: SubAgent): Executor {
  return {
    isResumable: true,
    keeps: 'child',
    subAgent: subAgent.agent,
    isExclusive: subAgent.history === 'keep',
    async locate(scope, { child }, _tool, call, toolsOf) {
      if (!child) return undefined
      const inner = enterAgent(scope, subAgent.agent, child)
      return { scope: inner, tool: (await toolsOf(inner, child, call.stepIndex)).get(call.item.name) }
    },
    execute: (scope, job) => withTimeout(scope, job, (timed) => runSubAgent(timed, job, subAgent)),
  }
}

async function runSubAgent(scope: Scope, job: Job, subAgent: SubAgent): Promise<ToolOutcome | Suspended> {
  const obstacle = job.call.child ? undefined : await begin(scope, job, subAgent)
  if (obstacle) return obstacle
  const frame = job.call.child as Frame
  let ending: Ending | Suspended
  try {
    ending = await runAgent(enterAgent(scope, subAgent.agent, frame))
  } catch (error) {
    throwIfStopped(scope.stopper)
    const mayTryAgain = subAgent.onError === 'interrupt' && failuresOf(scope.state, job.call) + 1 < maxFailures
    if (mayTryAgain && error instanceof RunnerError && error.retryable) return { suspended: true, error }
    job.draft.cause = error
    return unfinished(job, frame, describeFailure(error, frame))
  }
  return isSuspended(ending) ? ending : outcomeOf(scope, job, subAgent, ending)
}

/** Gives the sub-agent its first message, unless it keeps a history that another call is using. */
async function begin(
  scope: Scope,
  { call, input }: Job,
  subAgent: SubAgent,
): Promise<ToolOutcome | Suspended | undefined> {
  const { state, wakeUps } = scope
  const { history, agent } = subAgent
  const message = await callOut(scope, () => subAgent.firstMessage(input))
  const keptAs = history === 'keep' ? `${namesDownTo(state, call)}:${agent.name ?? ''}` : undefined
  const user = keptAs && state.calls.get(state.keptMemories?.get(keptAs)?.usedBy ?? '')
  if (user && !user.result) {
    if (topCallOf(state, user).background && topCallOf(state, user) !== topCallOf(state, call)) {
      return failure(
        'failed',
        `"${call.item.name}" is still waiting on an earlier call. Call it again once that has its result.`,
      )
    }
    ;(wakeUps.afterResultOf ??= new Set()).add(user.item.id)
    return suspended
  }
  const inherits = history === 'inherit' || undefined
  note(scope, { type: 'child', callId: call.item.id, input: [message], keptAs, inherits })
  return undefined
}

async function outcomeOf(scope: Scope, job: Job, { agent, toOutput }: SubAgent, ending: Ending): Promise<ToolOutcome> {
  const frame = job.call.child as Frame
  const items = itemsOf(frame)
  const { draft, keep } = trialDraft(job.draft)
  let output: unknown
  if (toOutput) {
    const toolResults = items.filter((item) => item.type === 'tool_result')
    const result = { ...ending, text: textOf(frame), items, toolResults } as SubAgentResult
    output = await callOut(scope, () => toOutput(result, toolContext(scope, { ...job, draft })))
  } else if (ending.status === 'done') {
    output = agent['~config'].output ? ending.output : answerOf(textOf(frame), frame.steps.at(-1)?.items ?? [])
  } else {
    return unfinished(job, frame, `stopped before it had finished (${ending.reason}).`)
  }
  const outcome = await outcomeOfReturn(scope, job, output)
  if (outcome.ok) keep()
  return outcome
}

/** The sub-agent's answer: its text, or `content()` if it answered with images or files too. */
export function answerOf(text: string, lastStep: readonly Item[]): string | Content {
  const media = filesIn(lastStep)
  return media.length === 0 ? text : content(text ? [{ type: 'text', text }, ...media] : media)
}

/** An error's own words are for the operator. They may name a host or an account, and a model cannot act on them. */
function describeFailure(error: unknown, { steps }: Frame): string {
  if (error instanceof MaxToolIterationsError) {
    return `used all of its ${steps.length} steps without finishing. Give it a smaller task, or go on without it.`
  }
  if (error instanceof OutputError) return `failed. ${error.message}`
  if (!(error instanceof RunnerError))
    return `failed, because of a fault in the app (${Object(error).code ?? 'internal'}).`
  return `failed, because its model call did (${error.kind}). ${error.retryable ? 'It may work later.' : 'The same call would fail again.'}`
}

function unfinished({ call }: Job, frame: Frame, problem: string): ToolOutcome {
  const lastWords = textOf(frame) && ` Its last words: ${textOf(frame)}`
  return failure('failed', `"${call.item.name}" ${problem}${lastWords}`)
}

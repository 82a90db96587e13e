import { callSignature } from '../../define/contracts/arguments.ts'
import { markHandled } from '../../define/contracts/compose.ts'
import { fromStoredOutput } from '../../define/contracts/content.ts'
import { messageOf, ToolCallError } from '../../define/contracts/errors.ts'
import {
  failure,
  unknownEffect,
  type DataPart,
  type ToolOutcome,
  type ToolResultItem,
} from '../../define/contracts/items.ts'
import { copyData } from '../../define/contracts/state.ts'
import { createStopper, nextMacrotask, stop, untilStopped } from '../../define/contracts/stopper.ts'
import { noteWritten } from '../../kernel/call/commit.ts'
import type { Job } from '../../kernel/call/executor.ts'
import { report, write } from '../../kernel/call/tool-context.ts'
import { PauseError } from '../../kernel/scope/clock.ts'
import type { Scope } from '../../kernel/scope/scope.ts'
import { callsWithEffects } from '../../kernel/state/closing.ts'
import type { Call, InnerCalls } from '../../kernel/state/types.ts'
import { durableContext, type DurableBody, type InnerRequest } from './context.ts'

/** One run of a durable tool's `execute`, against the results in the log. It starts no call itself. */
export interface Replay {
  /** What `execute` has asked for and not been given yet, by key and in order of asking. */
  readonly outstanding: ReadonlyMap<string, Issued>
  /** What it has asked for and the scheduler has yet to take. */
  readonly fresh: Issued[]
  /** Set once `execute` has returned or thrown. */
  exit?: { returned: unknown } | { thrown: unknown }
  /** Set when the tool must end in a way that `execute` cannot catch. */
  fatal?: ToolOutcome
  /** Gives `execute` each logged result that it has not had, and returns once it is waiting or over. */
  catchUp(isStored: (call: Call) => boolean): Promise<void>
  /** Whether an inner call has a result that `execute` has not had. */
  hasResultToGive(): boolean
  /** Resolves when `execute` next asks for something, or ends. */
  nextSign(): Promise<void>
  /** Makes `ctx` dead: from now on its promises never settle. */
  end(): void
}

/** An inner call that `execute` has asked for. */
export interface Issued extends InnerRequest {
  key: string
  /** Set once the log has it. */
  call?: Call | undefined
  resolve(output: unknown): void
  reject(error: ToolCallError): void
}

/** Starts `execute` from the top. The call's `durable` entry must be in the log. */
export function beginReplay(
  scope: Scope,
  job: Pick<Job, 'call' | 'input' | 'idempotencyKey' | 'draft'>,
  body: DurableBody,
  isSilent?: boolean,
): Replay {
  const { call: outer, idempotencyKey } = job
  const inner = outer.inner as InnerCalls
  const notReissued = new Map(inner.calls.map((call) => [call.innerKey, call]))
  const loggedResults = inner.settledIds.length
  const outstanding = new Map<string, Issued>()
  const usedKeys = new Set<string>()
  const life = createStopper()
  let deliveredCount = 0
  let writeCount = 0
  let now = inner.startedAt
  let giveSign = (): void => {}

  function fail(problem: string): void {
    replay.fatal ??= failure('failed', `"${outer.item.name}" cannot go on: ${problem}`)
    replay.end()
  }

  function issue(key: string, describe: () => InnerRequest): Promise<unknown> {
    const promise = new Promise((resolve, reject) => {
      if (life.reason) return
      try {
        if (typeof key !== 'string' || !key) throw new Error('each inner call needs a string as its key, given first.')
        const issued = match({ ...describe(), key, resolve, reject })
        outstanding.set(key, issued)
        replay.fresh.push(issued)
      } catch (error) {
        fail(messageOf(error))
      }
      giveSign()
    })
    return markHandled(promise)
  }

  /** Holds a call against the one that the log has under its key, if any. */
  function match(issued: Issued): Issued {
    const { key, name } = issued
    if (usedKeys.has(key)) throw new Error(`it used the key "${key}" twice. Give each inner call its own.`)
    usedKeys.add(key)
    const call = notReissued.get(key)
    notReissued.delete(key)
    if (!call || isSameRequest(call, issued)) return { ...issued, call }
    throw new Error(`on replay, its call "${key}" to "${name}" is not the one that it made before. ${replayAdvice}`)
  }

  function deliver(issued: Issued, result: ToolResultItem, settledAt: number = now): void {
    deliveredCount++
    outstanding.delete(issued.key)
    now = Math.max(now, settledAt)
    // The cause is not stored, so `execute` would get it now and not on a replay.
    if (!result.ok) return issued.reject(new ToolCallError({ ...result, cause: undefined }))
    issued.resolve(issued.tool ? fromStoredOutput(result.output) : undefined)
  }

  /** A macrotask in which `execute` asks for nothing new means that it is waiting. */
  async function untilQuiet(): Promise<void> {
    for (let seen = -1; seen !== usedKeys.size;) {
      seen = usedKeys.size
      await untilStopped(scope.stopper, nextMacrotask())
    }
  }

  async function catchUp(isStored: (call: Call) => boolean): Promise<void> {
    while (true) {
      await untilQuiet()
      const next = scope.state.calls.get(inner.settledIds[deliveredCount] ?? '')
      const issued = next && outstanding.get(next.innerKey ?? '')
      if (replay.fatal || (next && !isStored(next))) return
      if (issued && !replay.exit) {
        replay.fatal = hiddenEffectIn(next)
        if (replay.fatal) return replay.end()
        deliver(issued, next.result as ToolResultItem, next.settledAt)
      } else if (notReissued.size === 0) return
      // With no call outstanding, `execute` is busy with something else, such as loading a module.
      else if (outstanding.size === 0 && !replay.exit) await untilStopped(scope.stopper, replay.nextSign())
      else return fail(`on replay, it did not make its call "${[...notReissued.keys()][0]}" again. ${replayAdvice}`)
    }
  }

  const isLive = (): boolean => !isSilent && !life.reason && notReissued.size === 0 && deliveredCount >= loggedResults

  function progress(data: unknown): void {
    if (isLive()) report(scope, outer, { type: 'tool.progress', toolName: outer.item.name, data })
  }

  function writeOnce(part: DataPart): void {
    const defaultId = `${outer.item.id}:${writeCount++}`
    if (!isLive()) return
    write(scope, job, part, defaultId)
    // It goes with the next inner call, since a replay of that will not write it again.
    noteWritten(scope, outer, job.draft)
  }

  function exitWith(exit: Replay['exit']): void {
    if (life.reason) return
    replay.exit = exit
    replay.end()
  }

  const replay: Replay = {
    outstanding,
    fresh: [],
    hasResultToGive: () => deliveredCount < inner.settledIds.length,
    catchUp,
    nextSign: () => new Promise((resolve) => (giveSign = resolve)),
    end() {
      stop(life, scope.stopper.reason ?? new PauseError(`"${outer.item.name}" has paused or ended.`))
      giveSign()
    },
  }
  const ctx = durableContext({
    toolName: outer.item.name,
    life,
    issue,
    now: () => now,
    progress,
    write: writeOnce,
    idempotencyKey,
  })
  void (async () => body(copyData(job.input), ctx))().then(
    (returned) => exitWith({ returned }),
    (thrown: unknown) => exitWith({ thrown }),
  )
  return replay
}

const replayAdvice = 'Its execute must do the same each time: put whatever may differ in a ctx.step().'

function isSameRequest({ item, wakeAt }: Call, { name, arguments: text, sleepMs }: InnerRequest): boolean {
  if (item.name !== name || (wakeAt === undefined) !== (sleepMs === undefined)) return false
  return item.arguments === text || callSignature(item) === callSignature({ ...item, arguments: text })
}

/**
 * The failure that ends a durable tool if this inner call failed in a way that may hide an effect. If `execute` could
 * catch such a failure, an ordinary retry loop would pay three times.
 */
export function hiddenEffectIn(call: Call): ToolOutcome | undefined {
  const { result, item } = call
  if (!result || result.ok) return undefined
  const { code, error } = result
  const isUnsure = result.effect === 'unknown' || code === 'invalid_output'
  const hasRunCalls = !!(call.child ?? call.inner)
  if (code !== 'outcome_unknown' && !((isUnsure || hasRunCalls) && callsWithEffects(call).length > 0)) return undefined
  return unknownEffect(
    code,
    `Its call to "${item.name}" may have taken effect without succeeding, so it was ended. ${error}`,
  )
}

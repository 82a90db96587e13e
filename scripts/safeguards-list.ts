import type { Invariant } from '../packages/core/test/simulation/world.ts'

/** A safeguard, and the edit that removes it: `from`, which must occur once in `file`, becomes `to`. */
export type Safeguard = [name: string, file: string, from: string, to: string]

/** By the invariant that must break without them. Files are relative to `packages/core/src`. */
// prettier-ignore
export const safeguards: Record<Invariant, Safeguard[]> = {
  'at-most-once': [
    ['a start is stored before the tool runs', 'kernel/scope/journal.ts', 'await commit(scope) return writer.underLease', 'return writer.underLease'],
    ['a cut call runs again only if it is idempotent now', 'kernel/call/next-action.ts', '!!isIdempotent && ', ''],
    ['a cut call runs again only if it was idempotent then', 'kernel/call/next-action.ts', '=> start.idempotent', '=> true'],
    ['a start is taken back only if the tool never began', 'kernel/call/lifecycle.ts', ' && job.attempts === 0', ''],
    ['only a readOnly tool starts early', 'kernel/step/head-starts.ts', '!tool.readOnly || ', ''],
    ['a sub-agent never starts early', 'kernel/step/head-starts.ts', ' || ownExecutor(tool)', ''],
  ],
  'same-key': [
    ['a key comes from the log', 'kernel/state/fold-turn.ts', 'key: writer', 'key: crypto.randomUUID()'],
    ['a key names its step', 'kernel/state/create.ts', '${steps.length}.', ''],
    ['a read never has the key of a write', 'kernel/call/lifecycle.ts', '= mayStartEarly ?', '= false ?'],
  ],
  approved: [
    ['a gated tool asks', 'kernel/call/check.ts', '!!isWanted', 'false'],
    ["a plugin's approval hook binds sub-agents", 'kernel/call/check.ts', 'of scope.plugins', "of scope.agent['~config'].plugins"],
    ['a logged request stays binding', 'kernel/call/next-action.ts', 'request && !request.decision', 'false'],
    ['a denied call does not run', 'kernel/call/next-action.ts', "decision?.type === 'deny'", 'false'],
    ['a request expires', 'kernel/call/next-action.ts', '< expiresAt', '< Infinity'],
    ['an approval covers one input', 'kernel/call/next-action.ts', '!== canonicalJson(input)', '=== undefined'],
    ['no call of a cut response runs', 'kernel/step/note-step.ts', "finishReason === 'length' || ", ''],
  ],
  finished: [
    ['a result is stored as it arrives', 'kernel/call/commit.ts', 'settlement) await scope.journal.commit(scope)', 'settlement)'],
    ["a response is stored before the app's code is called", 'kernel/scope/journal.ts', 'await commit(scope) return untilStopped', 'return untilStopped'],
    ['a second next() does not repeat a success', 'kernel/call/wrap-tool.ts', ' || last.ok', ''],
    ['an equal cached call waits for the first', 'kernel/call/schedule.ts', 'ahead.then(advance)', 'advance()'],
  ],
  'approval-kept': [
    ['a start that never ran is taken back', 'kernel/call/lifecycle.ts', 'job.attempts === 0', 'false'],
  ],
  lease: [
    ['a live lease is respected', 'kernel/run/open-turn.ts', 'busyMs > 0', 'false'],
    ['the lease is checked before execute', 'kernel/log/writer.ts', '!lease.isLive();', 'false;'],
    ['a lease is renewed', 'kernel/log/lease.ts', 'setTimeout(renew,', 'setTimeout(() => {},'],
    ['a lease is released', 'kernel/run/hold-turn.ts', ", { type: 'release' }]", ']'],
    ['a refused append stops its writer', 'kernel/log/outbox.ts', 'catchUp(await thread.read(position))', 'acknowledge(batch.length)'],
  ],
  'well-formed': [
    ['results follow in call order', 'kernel/state/fold-call.ts', 'of step.calls)', 'of step.calls.toReversed())'],
    ['call ids are never empty', 'define/contracts/history.ts', '!id || ', ''],
  ],
  truthful: [
    ['a cut call is never said not to have run', 'kernel/call/next-action.ts', 'call.starts.length > 0 ?', 'false ?'],
    ['a new message does not call a cut call cancelled', 'kernel/state/closing.ts', 'call.starts.length > 0', 'false'],
    ['a failed sub-agent names its effects', 'kernel/state/closing.ts', 'effects.length === 0', 'true'],
    ['wrapTool cannot swallow a pause', 'kernel/call/wrap-tool.ts', 'suspension = ending', ''],
    ['a run reports no end that a silent store has yet to take', 'kernel/run/hold-turn.ts', ' || writer.isBehind()', ''],
  ],
  order: [
    ['a sequential call runs alone', 'kernel/call/schedule.ts', 'runsAlone ? 1', 'false ? 1'],
    ['a sequential call waits for a paused one', 'kernel/call/schedule.ts', 'runsAlone && isSequenceWaiting', 'false'],
    ['a kept history serves one call at a time', 'features/sub-agent/executor.ts', 'user && !user.result', 'false'],
  ],
  deadline: [
    ['a tool starts only if its timeout fits', 'kernel/scope/clock.ts', 'Date.now() + ms <=', 'Date.now() <='],
    ['a run does not wait for its store past the deadline', 'kernel/run/interruptions.ts', 'stop(patience, storeTooSlow())', '{}'],
    ['a run does not wait for a listener past the deadline', 'kernel/run/result.ts', 'untilStopped(patience, listeners.settled)', 'listeners.settled'],
  ],
  errors: [
    ['a failed append is tried again', 'kernel/log/retry.ts', '[0, 20, 100, 400]', '[]'],
    ['an outage is sat out while the lease lives', 'kernel/log/retry.ts', 'persistence?.extraWaitMs()', 'undefined'],
    ['an entry over a declared limit is never sent', 'kernel/log/outbox.ts', 'thread.maxEntryBytes', 'undefined'],
    ['a result that the store refuses fails only its call', 'kernel/log/outbox.ts', '!largest.onRefused', 'true'],
    ['a writer knows its own entries after a lost reply', 'kernel/log/outbox.ts', 'entry.writer === writer', 'false'],
    ['a contrary decision is refused', 'kernel/run/decisions.ts', 'essence(earlier) === essence(decision)', 'true'],
    ['a decision on a closed request is refused', 'kernel/run/decisions.ts', 'if (call.result) return', 'if (false) return'],
    ['a reused turnId is refused', 'kernel/run/opening.ts', 'essence(earlier) === essence(message)', 'true'],
    ['an answer is checked before it is stored', 'kernel/run/check-decisions.ts', 'if (!tool) return', 'if (true) return'],
    ["a sub-agent's open calls close with it", 'kernel/call/commit.ts', 'of openCallsBeneath(call)', 'of []'],
    ["onError: 'interrupt' keeps a sub-agent's work", 'features/sub-agent/executor.ts', "subAgent.onError === 'interrupt'", 'false'],
  ],
  state: [
    ["a failed attempt's patch is dropped", 'kernel/call/function-executor.ts', 'if (outcome.ok) job', 'job'],
    ['a rewind puts the state back', 'features/rewind/fold.ts', 'memory.state = stateAtStart', ''],
  ],
  remembers: [
    ['history is left out only after a refusal', 'kernel/step/take-step.ts', 'await tryWithout()', 'undefined'],
    ['a kept history lasts from call to call', 'kernel/state/fold-call.ts', 'state.keptMemories.set(keptAs, memory)', ''],
    ["an inherited history has the parent's conversation", 'kernel/state/fold-call.ts', 'if (inherits)', 'if (false)'],
    ['a rewind hides later turns', 'features/rewind/fold.ts', 'truncate(memory, start)', ''],
  ],
  ends: [
    ['an idempotent call starts three times at most', 'kernel/call/next-action.ts', '< maxStarts', '< Infinity'],
    ['deadline pauses without progress are counted', 'kernel/state/fold-turn.ts', 'turn.stalls++', '{}'],
    ['takeovers without progress are counted', 'kernel/state/fold-turn.ts', 'turn.takeovers++', '{}'],
    ['a timeout is hard', 'define/tools/timeout.ts', 'setTimeout(timeOut,', 'setTimeout(() => {},'],
    ['a run waits only briefly after an abort', 'kernel/run/interruptions.ts', 'graceMs = 2000', 'graceMs = 1e12'],
  ],
  answers: [
    ['what a provider refuses is left out', 'kernel/step/take-step.ts', 'mayHoldRefusedItems(frame)', 'false'],
    ['a turn that cannot go on refuses no message', 'kernel/run/new-turn.ts', 'hasFailedForGood(state, turn)', 'false'],
  ],
  reopens: [
    ['a writer that was taken over writes no more', 'kernel/log/outbox.ts', 'else throw new ThreadBusyError(', 'else position++, void ('],
  ],
  'input-once': [
    ['a known turnId begins no new turn', 'kernel/run/opening.ts', 'openNamed(state, turnId) ?? { begins: { turnId,', '{ begins: { turnId: turnNamed(state, turnId) ? crypto.randomUUID() : turnId,'],
    ['a message outlasts the turn that it waits behind', 'kernel/state/inbox.ts', 'return !turnNamed(state, turnId)', 'return !turnNamed(state, turnId) && !state.lastTurn?.end'],
    ['a sender whose append is refused tries again', 'kernel/run/sender.ts', 'entry.writer === writer', 'true'],
    ['a waiter withdraws only its own input', 'kernel/run/sender.ts', 'ids.has(id)', 'true'],
  ],
  context: [
    ['a message is kept for the run that waits to run it', 'kernel/run/opening.ts', '!input.waiter ||', 'true ||'],
    ["a run with a message never runs another's", 'kernel/run/opening.ts', '?? { begins: { turnId, message } }', '?? openSent(state.inbox[0]) ?? { begins: { turnId, message } }'],
    ['only a message that asks to steer joins a turn', 'kernel/run/sender.ts', "whileBusy === 'steer'", 'true'],
  ],
  'delivered-once': [
    ['a delivered result leaves the background', 'kernel/state/fold-background.ts', 'each !== callId', 'true'],
    ['a result that a rewind hides is delivered again', 'features/rewind/fold.ts', '!isShown(background.deliveredIn)', '!background.deliveredIn'],
    ["a rewound call's result is not delivered", 'features/rewind/fold.ts', 'isShown(madeIn)', 'true'],
  ],
  'stop-stands': [
    ['a cancel stops the running turn', 'kernel/run/mailbox.ts', 'if (isCancelRequested(state))', 'if (false)'],
    ['an end is dropped if a cancel comes first', 'kernel/log/writer.ts', 'yieldsToInput && !patience.reason', 'false'],
    ["a new message keeps none of an aborted turn's calls", 'kernel/run/new-turn.ts', '|| isHalted(state, turn)', ''],
    ['an aborted turn is not due', 'kernel/state/due.ts', 'if (isHalted(state, turn)) return inputTime', ''],
  ],
  'wake-up': [
    ['a waiting message makes the thread due', 'kernel/state/due.ts', ', ...messageTimes', ''],
    ['a sent decision makes the thread due', 'kernel/state/due.ts', 'Math.min(...inputTimes)', 'Infinity'],
    ['a lapsed lease makes the thread due', 'kernel/state/due.ts', '!leftBy) return state.lease?.until ?? 0', '!leftBy) return Infinity'],
    ['a retryable error makes the thread due', 'kernel/state/due.ts', 'leftBy.at + backoffMs(', 'Infinity + backoffMs('],
    ['a background call makes the thread due', 'kernel/state/due.ts', 'ownTime, backgroundDueAt(state),', 'ownTime,'],
    ['a decision wakes its background call', 'kernel/state/fold-call.ts', 'background.movableSince ??= at\n    background.failures = 0', 'background.failures = 0'],
  ],
  summary: [
    ['a summary counts the entries of its own append', 'kernel/state/summary.ts', 'fold(preview, entry)', '{}'],
    ["a sender's append brings the summary up to date", 'kernel/run/sender.ts', 'summarizeAfter(state, entries)', 'summarizeAfter(state, [])'],
    ['no summary is made from entries that the store refused', 'kernel/log/outbox.ts', '[stamp(fact, writer)])', '[stamp(fact, writer)], summarize([stamp(fact, writer)]))'],
  ],
  'in-charge': [
    ['a handoff takes effect in its own turn', 'kernel/state/fold-call.ts', 'expectTurn(state).inCharge = step.handoff', '{}'],
    ['a handoff lasts into later turns', 'kernel/run/new-turn.ts', 'inCharge !== agent', 'false'],
    ['a background call goes on under the agent that made it', 'kernel/loop/background.ts', 'scopeOfMember(root, first.agent)', 'scopeOfMember(root, state.lastTurn?.inCharge)'],
  ],
}

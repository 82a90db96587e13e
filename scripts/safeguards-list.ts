import type { Invariant } from '../packages/core/test/simulation/world.ts'

/** A safeguard, and the edit that removes it: `from`, which must occur once in `file`, becomes `to`. */
export type Safeguard = [name: string, file: string, from: string, to: string]

/** By the invariant that must break without them. Files are relative to `packages/core/src`. */
// prettier-ignore
export const safeguards: Record<Invariant, Safeguard[]> = {
  'at-most-once': [
    ['a start is stored before the tool runs', 'kernel/call/execute.ts', 'return tool.readOnly ?', 'return true ?'],
    ['a cut call runs again only if it is idempotent now', 'kernel/call/prepare.ts', '!!isIdempotent && ', ''],
    ['a cut call runs again only if it was idempotent then', 'kernel/call/prepare.ts', '=> start.idempotent', '=> true'],
    ['a start is taken back only if the tool never began', 'kernel/call/lifecycle.ts', ' && job.attempts === 0', ''],
    ['only a readOnly tool starts early', 'kernel/step/head-starts.ts', '!tool.readOnly || ', ''],
  ],
  'same-key': [
    ['a key comes from the log', 'kernel/state/fold-turn.ts', 'key: writer', 'key: crypto.randomUUID()'],
    ['a key names its step', 'kernel/state/create.ts', '${steps.length}.', ''],
    ['each inner call has a key of its own', 'features/durable/fold.ts', '_${outer.inner.calls.length}', ''],
  ],
  approved: [
    ['a gated tool asks', 'kernel/call/prepare.ts', '!!isWanted', 'false'],
    ["a plugin's approval hook binds sub-agents", 'kernel/call/prepare.ts', 'of scope.plugins', "of scope.agent['~config'].plugins"],
    ['a logged request stays binding', 'kernel/call/prepare.ts', 'request && !request.decision', 'false'],
    ['a denied call does not run', 'kernel/call/prepare.ts', "decision?.type === 'deny'", 'false'],
    ['a request expires', 'kernel/call/prepare.ts', '< expiresAt', '< Infinity'],
    ['an approval covers one input', 'kernel/call/prepare.ts', '!== canonicalJson(input)', '=== undefined'],
    ['no call of a cut response runs', 'kernel/step/note-step.ts', "finishReason === 'length' || ", ''],
  ],
  finished: [
    ['a result is stored as it arrives', 'kernel/log/log.ts', 'commitTimer ??= setTimeout(commitLate)', '{}'],
    ['a second next() does not repeat a success', 'kernel/call/execute.ts', ' || last.ok', ''],
    ['an equal cached call waits for the first', 'kernel/call/schedule.ts', 'tool?.cache ?', 'false ?'],
  ],
  'approval-kept': [
    ['a start that never ran is taken back', 'kernel/call/lifecycle.ts', 'job.attempts === 0)', 'false)'],
  ],
  lease: [
    ['a live lease is respected', 'kernel/run/wait.ts', 'if (firstWaitMs === 0) return undefined', 'return undefined'],
    ['the lease is checked before work begins', 'kernel/log/log.ts', 'Date.now() >= heldUntil;', 'false;'],
    ['a lease is renewed', 'kernel/log/log.ts', 'setTimeout(renew,', 'setTimeout(() => {},'],
    ['a lease is released', 'kernel/run/hold-turn.ts', "[...end, { type: 'release' }], yieldsToInput)", "end.length ? end : [{ type: 'release' }], yieldsToInput).then((isOver) => (isOver && (state.lease = undefined), isOver))"],
    ['a refused append stops its writer', 'kernel/log/log.ts', 'else takeIn(await readTail(thread, stored))', 'else acknowledge(entries.length)'],
  ],
  'stored-first': [
    ['a response is used only once what it was shown is stored', 'kernel/step/call-runner.ts', 'scope.log.commit().then(scope.memo.isSteered)', 'Promise.resolve(false)'],
    ['a response that a steering message overtook is dropped', 'kernel/step/call-runner.ts', '.then(scope.memo.isSteered)', ''],
    ["a model call with a provider's tool waits", 'kernel/step/plan.ts', 'hosted && !plan.toolList', 'false && !plan.toolList'],
    ['a hook around an effect waits', 'kernel/call/execute.ts', 'begin(scope, job, () => untilOver(', 'scope.log.goAhead(scope.stopper, () => untilOver('],
    ['a run that takes over waits before everything', 'kernel/log/log.ts', 'if (mustWaitForAll)', 'if (false)'],
    ['a budget check waits for earlier responses', 'kernel/loop/limits.ts', 'scope.log.commitResponses()', 'undefined'],
  ],
  events: [
    ['an event waits until its fact is stored', 'kernel/scope/facts.ts', 'listeners.held.push(held)', 'listeners.held.push(held), releaseEvents(held)'],
    ['a watch gives no word again when its step is stored', 'features/live/words.ts', '.slice(before[field].length) return delta', '\nreturn delta'],
  ],
  'well-formed': [
    ['results follow in call order', 'kernel/state/fold-call.ts', 'of step.calls)', 'of step.calls.toReversed())'],
    ['call ids are never empty', 'define/contracts/history.ts', '!id || ', ''],
  ],
  truthful: [
    ['a cut call is never said not to have run', 'kernel/call/prepare.ts', 'call.starts.length > 0 ?', 'false ?'],
    ['a new message does not call a cut call cancelled', 'kernel/state/closing.ts', 'call.starts.length > 0', 'false'],
    ['a failed sub-agent names its effects', 'kernel/state/closing.ts', 'effects.length === 0', 'true'],
    ['wrapTool cannot swallow a pause', 'kernel/call/execute.ts', 'suspension = ending', 'ending'],
    ['a run reports no end that a silent store has yet to take', 'kernel/run/hold-turn.ts', ' && !root.log.isBehind()', ''],
  ],
  order: [
    ['a sequential call runs alone', 'kernel/call/schedule.ts', 'busy[0]?.tool?.sequential || ', ''],
    ['a sequential call waits for a paused one', 'kernel/call/prepare.ts', 'circumstances.isHeld ?', 'false ?'],
    ['a kept history serves one call at a time', 'features/sub-agent/executor.ts', 'user && !user.result', 'false'],
  ],
  deadline: [
    ['a tool starts only if its timeout fits', 'kernel/scope/clock.ts', 'Date.now() + ms <=', 'Date.now() <='],
    ['a run does not wait for its store past the deadline', 'kernel/run/interruptions.ts', 'stop(hardStop, storeTooSlow())', '{}'],
    ['a run does not wait for a listener past the deadline', 'kernel/run/result.ts', 'untilStopped(hardStop, listeners.settled)', 'listeners.settled'],
  ],
  errors: [
    ['a failed append is tried again', 'kernel/log/store.ts', '[0, 20, 100, 400]', '[]'],
    ['an outage is sat out', 'kernel/log/store.ts', 'Date.now() < givesUpAt', 'false'],
    ['an entry over the limit is never sent', 'kernel/log/store.ts', 'bytes <= maxBytes', 'true'],
    ['a writer knows its own entries after a lost reply', 'kernel/log/log.ts', 'entry.writer === writer', 'false'],
    ['a contrary decision is refused', 'kernel/run/inbox.ts', 'essence(earlier) === essence(decision)', 'true'],
    ['a decision on a closed request is refused', 'kernel/run/inbox.ts', 'if (call.result) return', 'if (false) return'],
    ['a reused turnId is refused', 'kernel/run/inbox.ts', 'essence(earlier) === essence(message)', 'true'],
    ['an answer is checked before it is stored', 'kernel/loop/decisions.ts', 'if (!tool) return', 'if (true) return'],
    ["a sub-agent's open calls close with it", 'kernel/call/commit.ts', 'of openCallsBeneath(call)', 'of []'],
    ["an outage keeps a sub-agent's work", 'features/sub-agent/executor.ts', "subAgent.onError === 'interrupt'", 'false'],
  ],
  state: [
    ["a failed attempt's patch is dropped", 'kernel/call/execute.ts', 'if (outcome.ok) keep', 'keep'],
    ['a rewind puts the state back', 'features/rewind/fold.ts', 'undoChanges(memory, frame.undoAtStart)', ''],
    ["a rewind keeps a background call's patches", 'features/rewind/fold.ts', 'patchState(state.memory, { patch: each.patch })', ''],
  ],
  remembers: [
    ['a kept history lasts from call to call', 'kernel/state/fold-call.ts', 'state.keptMemories.set(keptAs, memory)', ''],
    ["an inherited history has the parent's conversation", 'kernel/state/fold-call.ts', 'if (inherits)', 'if (false)'],
    ['a rewind hides later turns', 'features/rewind/fold.ts', 'truncate(memory, start)', ''],
  ],
  ends: [
    ['an idempotent call starts three times at most', 'kernel/call/prepare.ts', '< maxStarts', '< Infinity'],
    ['deadline pauses without progress are counted', 'kernel/state/fold-turn.ts', 'turn.stalls++', '{}'],
    ['takeovers without progress are counted', 'kernel/state/fold-turn.ts', 'turn.takeovers++', '{}'],
    ['a background call that kills its process is given up', 'kernel/state/fold-turn.ts', 'background.takeovers++', ''],
    ['a background call that never fits is given up', 'kernel/state/fold-background.ts', 'background.stalls++', '{}'],
    ['a message that cannot be read is dropped', 'kernel/run/open-turn.ts', 'if (limit) return', 'if (false) return'],
    ['a timeout is hard', 'kernel/call/execute.ts', 'setTimeout(timeOut,', 'setTimeout(() => {},'],
    ['a run waits only briefly after an abort', 'kernel/run/interruptions.ts', 'graceMs = 2000', 'graceMs = 1e12'],
  ],
  answers: [
    ['what a provider refuses is left out', 'kernel/step/take-step.ts', 'mayHoldRefusedItems(frame) &&', 'false &&'],
    ['a turn that cannot go on refuses no message', 'kernel/run/opening.ts', 'hasFailedForGood(state, turn) || ', ''],
  ],
  reopens: [
    ['a writer that was taken over writes no more', 'kernel/log/log.ts', 'else throw takenOver(tail)', 'else stored.length++, (stored.lastWriter = entry.writer)'],
  ],
  deleted: [
    ['an append names the writer before it', 'kernel/log/store.ts', 'const linked = lastWriter === undefined ?', 'const linked = true ?'],
  ],
  'input-once': [
    ['a message outlasts the turn that it waits behind', 'kernel/state/inbox.ts', 'return !turnNamed(state, turnId)', 'return !turnNamed(state, turnId) && !state.lastTurn?.end'],
    ['a sender whose append is refused tries again', 'kernel/run/inbox.ts', 'entry.writer === writer', 'true'],
    ['a waiter withdraws only its own input', 'kernel/run/run-turn.ts', '!!mayBeWithdrawn && sentIds.includes(id)', 'true'],
  ],
  guarded: [
    ['a message meets the guard of the agent in charge', 'features/handoff/team.ts', ', ...added]', ']'],
    ['a message steers only once it has been screened', 'kernel/loop/root.ts', ' && isScreened', ''],
  ],
  context: [
    ['a plain context serves only its own caller', 'kernel/run/callers.ts', 'caller === undefined || caller === options.caller', 'true'],
    ['contextFor is asked for the caller whose work it is', 'kernel/run/callers.ts', 'contextFor(caller,', 'contextFor(options.caller,'],
    ["a message steers only its own caller's turn", 'kernel/loop/root.ts', ' && message.caller === info.caller', ''],
    ['with a plain context and no callers nothing steers', 'kernel/run/callers.ts', 'caller !== undefined || !usesPlainContext(options, caller)', 'true'],
    ["a background call moves only in its caller's turn", 'kernel/state/tree.ts', 'callerOf(state, call) === state.lastTurn?.message.caller', 'true'],
    ['cached results are kept apart by caller', 'kernel/state/tree.ts', '${JSON.stringify(callerOf(state, call))} ', ''],
    ['a message is kept for the run that waits to run it', 'kernel/state/due.ts', 'return !work.message.waiter', 'return true'],
  ],
  'delivered-once': [
    ['a result that a rewind hides is delivered again', 'features/rewind/fold.ts', '!isShown(background.deliveredIn)', '!background.deliveredIn'],
    ["a rewound call's result is not delivered", 'features/rewind/fold.ts', 'isShown(madeIn)', 'true'],
  ],
  'stop-stands': [
    ['a cancel stops the running turn', 'kernel/run/hold-turn.ts', 'stop(stopper, new CancelError(root.clock))', ''],
    ['a run hears of a cancel without appending', 'features/live/hold.ts', 'await log.catchUp()', '{}'],
    ['an end is dropped if a cancel comes first', 'kernel/log/log.ts', "unlessInput ? 'droppable' : 'final'", "'final'"],
    ["a new message keeps none of an aborted turn's calls", 'kernel/run/new-turn.ts', 'isOver = isHalted(state, turn)', 'isOver = false'],
    ['an aborted turn is not due', 'kernel/state/due.ts', 'if (isHalted(state, turn))', 'if (false)'],
  ],
  'fails-alone': [
    ['an abort spares a background call', 'kernel/loop/background.ts', 'stopper: clock.runStopper, ', ''],
  ],
  'wake-up': [
    ['a waiting message makes the thread due', 'kernel/state/due.ts', '[...messages, ...calls]', 'calls'],
    ['a background call makes the thread due', 'kernel/state/due.ts', '[...messages, ...calls]', 'messages'],
    ['a sent decision makes the thread due', 'kernel/state/due.ts', 'cancel || (decision &&', 'cancel || (false &&'],
    ['a sent decision wakes its background call', 'kernel/state/due.ts', ', ...decisionTimes', ''],
    ['a lapsed lease makes the thread due', 'kernel/state/due.ts', '!leftBy) return state.lease?.until ?? 0', '!leftBy) return Infinity'],
    ['a retryable error makes the thread due', 'kernel/state/due.ts', 'leftBy.at + backoffMs(', 'Infinity + backoffMs('],
  ],
  summary: [
    ['a summary counts the entries of its own append', 'kernel/state/fold.ts', 'fold(preview, entry)', '{}'],
    ["a sender's append brings the summary up to date", 'kernel/run/inbox.ts', 'summarizeAfter(state, entries)', 'summarizeAfter(state, [])'],
  ],
  'in-charge': [
    ['a handoff takes effect in its own turn', 'kernel/state/fold-call.ts', 'expectTurn(state).inCharge = step.handoff', '{}'],
    ['a handoff lasts into later turns', 'kernel/run/new-turn.ts', 'inCharge === agent', 'true'],
    ['a background call goes on under the agent that made it', 'features/handoff/team.ts', 'scopeOfMember(root, call.agent)', 'scopeOfMember(root, root.state.lastTurn?.inCharge)'],
  ],
}

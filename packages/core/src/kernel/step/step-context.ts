import * as v from 'valibot'
import type { StepContext } from '../../define/agent/plugin.ts'
import { isUserMessage, type Item } from '../../define/contracts/items.ts'
import { checkOptions } from '../../define/contracts/options.ts'
import { shortenPatch } from '../../define/contracts/state.ts'
import { resolvePatch, turnContext } from '../scope/contexts.ts'
import { note } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { parentOf } from '../state/tree.ts'

/** What a hook that runs before or around a model call is told. */
export function stepContext(scope: Scope): StepContext {
  const { state, frame } = scope
  const setState: StepContext['setState'] = (patch) => {
    // A hook that outlives its agent has nowhere to write.
    if (parentOf(state, frame)?.result) return
    const stored = frame.memory.state
    note(scope, { type: 'state', parent: frame.parentId, ...shortenPatch(stored, resolvePatch(scope, stored, patch)) })
  }
  return Object.assign(turnContext(scope), {
    setState,
    unload: (firstKept: Item, summary: string) => unload(scope, firstKept, summary),
  })
}

function unload(scope: Scope, firstKept: Item, summary: string): boolean {
  const { state, frame } = scope
  const { history, unloaded } = frame.memory
  checkOptions('unload()', v.string('must be the text of a summary'), summary)
  const upTo = history.lastIndexOf(firstKept, frame.start)
  if (!isUserMessage(firstKept) || upTo <= (unloaded?.upTo ?? 0) || parentOf(state, frame)?.result) return false
  note(scope, { type: 'unload', parent: frame.parentId, upTo, summary })
  return true
}

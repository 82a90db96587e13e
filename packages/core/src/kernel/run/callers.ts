import { ConfigError } from '../../define/contracts/errors.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { callBeforeTurn } from './interruptions.ts'
import type { RunOptions } from './options.ts'
import type { Run } from './run-turn.ts'

// Work runs only with its own caller's context. These are the rules for which run may do whose work.

type Identity = Pick<RunOptions, 'caller' | 'context' | 'contextFor'>

/** Whether a run has a context for a caller's work. One that was given no context at all has none to misuse. */
export function mayActFor(options: Identity, caller: string | undefined): boolean {
  return !!options.contextFor || options.context === undefined || caller === undefined || caller === options.caller
}

/** The context for a caller's work, which the run must be one that `mayActFor`. It asks once, however often it starts over. */
export async function contextOf(
  { options, contexts, stopper }: Pick<Run, 'contexts' | 'stopper'> & { options: Identity & { thread: Thread } },
  caller: string | undefined,
): Promise<unknown> {
  const { context, contextFor, thread } = options
  if (!contextFor || usesPlainContext(options, caller)) return context
  const ask = (): unknown => contextFor(caller, { threadId: thread.id })
  if (!contexts.has(caller)) contexts.set(caller, await callBeforeTurn(stopper, 'run', 'contextFor', ask))
  return contexts.get(caller)
}

/** Whether a message may join a turn of this caller. With a plain context and no callers, nothing says whose rights they are. */
export function allowsSteering(options: Identity, caller: string | undefined): boolean {
  return caller !== undefined || !usesPlainContext(options, caller)
}

function usesPlainContext(options: Identity, caller: string | undefined): boolean {
  return options.context !== undefined && (!options.contextFor || caller === options.caller)
}

/** The error for a run that was given, or found, only work that it may not do. */
export function needsContextError(): ConfigError {
  const message =
    "This work is another caller's, and a plain context serves only its own caller. " +
    'Pass contextFor to run(), or leave a decision with send() for a run that has it.'
  return Object.assign(new ConfigError(message), { needsContext: true })
}

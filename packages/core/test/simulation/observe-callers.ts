import type { RunOptions, TurnContext } from 'pawl'
import type { StoredTurn } from './ledger.ts'
import { check, count, type Process, type World } from './world.ts'

/** What the app gives as a context: whose it is, and which process made it. */
interface Context {
  owner: string | undefined
  madeBy: Process
}

/** The options that say who a process acts for, and with which contexts. */
export function actingOptions(world: World, process: Process): Pick<RunOptions, 'caller' | 'context' | 'contextFor'> {
  const { caller } = process.delivery
  if (world.contexts === 'none') return { caller }
  if (hasPlainContext(world, process)) return { caller, context: { owner: caller, madeBy: process } }
  async function contextFor(owner: string | undefined): Promise<Context> {
    if (world.random.chance(0.3)) await world.clock.sleep(world.random.between(0, 20))
    if (!isLockedOut(world, owner)) return { owner, madeBy: process }
    count(world, 'contextFor throws for one caller')
    process.hookThrew = true
    throw new Error('simulated loss of an account')
  }
  return { caller, contextFor }
}

/** Whether a process may serve only its own caller. An app with plain contexts still needs `contextFor` for its worker. */
export function hasPlainContext({ contexts }: World, { delivery }: Process): boolean {
  return contexts === 'plain, without callers' || (contexts === 'plain' && !delivery.isWorker)
}

/** Whether `contextFor` has come to throw for this caller. */
export function isLockedOut({ lockedOut }: World, caller: string | undefined): boolean {
  return caller !== undefined && caller === lockedOut
}

/** Checks that a process may do the work of this turn. It is all that can be asked of a model call, which has no context. */
export function checkServes(world: World, process: Process, turn: StoredTurn | undefined, what: string): void {
  const { lease, lastTurn } = world.ledger
  if (!turn || lease?.holder !== process) return
  const expect = (holds: unknown, problem: string) =>
    check(world, 'context', holds, `${what} of ${turn.caller} ${problem}`)
  const { caller } = process.delivery
  if (turn.caller && turn.caller !== caller) count(world, 'a run works for another caller')
  expect(!hasPlainContext(world, process) || !turn.caller || turn.caller === caller, `is made by a run of ${caller}`)
  expect(turn.caller === lastTurn?.caller, `is made in a turn of ${lastTurn?.caller}`)
}

/** Checks that a tool or a hook is told whose work it does, and is given that caller's context. */
export function checkContext(world: World, ctx: TurnContext, owner: { caller?: string } | undefined, what: string) {
  const process = world.clock.current!
  const { caller } = owner ?? ctx
  const expect = (holds: unknown, problem: string) => check(world, 'context', holds, `${what} of ${caller} ${problem}`)
  expect(ctx.caller === caller, `is told that it works for ${ctx.caller}`)
  if (world.contexts === 'none') return
  const context = ctx.context as Context | undefined
  const isOwn = context?.owner === caller || (!caller && hasPlainContext(world, process))
  expect(isOwn && context?.madeBy === process, `has the context of ${context?.owner}`)
}

/** The same for a hook, which knows only its turn. */
export function checkHook(world: World, ctx: TurnContext, hook: string): void {
  const { lease, lastTurn } = world.ledger
  checkContext(world, ctx, lease?.holder === world.clock.current ? lastTurn : undefined, `the ${hook} hook`)
}

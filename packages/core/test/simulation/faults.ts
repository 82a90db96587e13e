/** How likely each fault is at each place where it can strike, in a scenario that has it at all. */
export const faultRates = {
  'kill before an append': 0.05,
  'kill after an append': 0.05,
  'kill in a tool': 0.2,
  'kill in a model call': 0.08,
  'kill in a hook': 0.04,
  'abort in an append': 0.08,
  'abort in a tool': 0.1,
  'abort in a model call': 0.06,
  'abort in a hook': 0.2,
  'stall in an append': 0.05,
  'stall in a tool': 0.1,
  'stall in a model call': 0.05,
  'stall in a hook': 0.05,
  'append throws before writing': 0.1,
  'append throws after writing': 0.1,
  'append throws and lands late': 0.1,
  'append outlasts the lease': 0.03,
  'append is refused for good': 0.02,
  'append is never answered': 0.01,
  'store is down briefly': 0.03,
  'store is down for longer than the lease': 0.015,
  'store is slow': 0.15,
  'store has a queue': 0.15,
  'message is too large to store': 0.08,
  'result is too large to store': 0.15,
  'response is too large to store': 0.03,
  'read throws': 0.05,
  'hint is lost': 0.3,
  'hint is late': 0.3,
  'hint is repeated': 0.3,
  'tool blocks the event loop': 0.3,
  'tool outlasts the lease': 0.15,
  'tool hangs': 0.3,
  'tool throws': 0.2,
  'tool is unavailable': 0.15,
  'model call throws': 0.1,
  'model is misconfigured': 0.15,
  'message is refused by the model': 0.25,
  'result is refused by the model': 0.1,
  'listener never settles': 0.1,
  'model call outlasts the lease': 0.08,
  'response is cut short': 0.08,
  'call is invalid': 0.08,
  'racing delivery': 0.5,
  'duplicate delivery': 0.3,
  'late delivery': 0.2,
  'contrary decision': 0.2,
  'forged decision': 0.1,
  'invalid answer': 0.3,
  'turn id is reused': 0.05,
  'message in an unfinished turn': 0.15,
  'deploy in an unfinished turn': 0.6,
  'long wait': 0.2,
  deadline: 0.5,
  'agent is renamed': 0.2,
  'thread is deleted': 0.05,
  'guard blocks a message': 0.1,
  'guard throws on a message': 0.1,
  'guard makes a message too large': 0.1,
  'decision is repeated without the right': 0.8,
}

/** A kind of fault. */
export type Fault = keyof typeof faultRates

/** The simulated model refuses every request that has this text in it. */
export const poison = 'POISON'

/** The largest entry that the simulated store takes. */
export const maxEntryBytes = 20_000

/** A text that no entry has room for. */
export const oversized = 'x'.repeat(maxEntryBytes)

/** Faults in the app itself, which strike every time and which nobody mends. */
export const flaws = [
  'a sub-agent never fits its deadline',
  'a sub-agent kills its process',
  'a hook always throws',
  'contextFor throws for one caller',
] as const

/** How long each run has in an app whose sub-agent never fits. The longest `timeoutMs` does not fit either. */
export const shortDeadlineMs = 3000

/** The words that make a guard block a message, throw, or make the message too large to store. */
export const guardWords = {
  'guard blocks a message': 'BLOCK',
  'guard throws on a message': 'THROW',
  'guard makes a message too large': 'GROW',
}

/** Whether a message can never become a turn. */
export function isUnusable(text: string | undefined): boolean {
  return !!text && (text.length > maxEntryBytes || Object.values(guardWords).some((word) => text.includes(word)))
}

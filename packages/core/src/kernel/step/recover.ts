import { messageOf } from '../../define/contracts/errors.ts'

/** How to look for a form of a refused request that its provider accepts. */
export interface Recovery<Repair, Result> {
  /**
   * What might answer a refusal, the smallest change first, given the repairs that are already `kept`. `undefined` in
   * the list tries the request unchanged. It gives no list for an error that is no refusal, which ends the search.
   */
  suspects(error: unknown, kept: Repair[]): (Repair | undefined)[] | undefined
  attempt(repairs: Repair[]): Promise<Result>
}

const maxAttempts = 24

/**
 * Tries repairs one at a time until a request is accepted, and otherwise throws the refusal that none answered.
 * A repair is kept only while the refusal that it was tried for stays away, so what is accepted has no needless one.
 */
export async function recover<Repair, Result>(refusal: unknown, recovery: Recovery<Repair, Result>): Promise<Result> {
  const cures = new Map<string, Repair>()
  const untried = new Map([[gistOf(refusal), recovery.suspects(refusal, [])]])
  for (let attempts = 0; attempts < maxAttempts; attempts++) {
    const suspects = untried.get(gistOf(refusal))
    if (!suspects?.length) break
    const repair = suspects.shift()
    if (repair) cures.set(gistOf(refusal), repair)
    try {
      return await recovery.attempt([...cures.values()])
    } catch (error) {
      refusal = error
      // Whatever was tried since this refusal was last met has not helped.
      for (const gist of [...cures.keys()].reverse()) if (cures.has(gistOf(error))) cures.delete(gist)
      const next = recovery.suspects(error, [...cures.values()])
      if (!next || !untried.has(gistOf(error))) untried.set(gistOf(error), next)
    }
  }
  throw refusal
}

/** A refusal's words without the ids, counts and positions that vary from one request to the next. */
function gistOf(refusal: unknown): string {
  return messageOf(refusal).replace(/\S+/g, (word) => (/\d/.test(word) && !word.includes('://') ? '' : word))
}

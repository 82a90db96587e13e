/** Nine letters and digits that stand for `text`. Not for security. */
export function digest(text: string): string {
  let low = 0x811c9dc5
  let high = 0x9e3779b9
  for (let at = 0; at < text.length; at++) {
    low = Math.imul(low ^ text.charCodeAt(at), 0x01000193)
    high = Math.imul(high ^ (high >>> 15) ^ low, 0x85ebca6b)
  }
  return ((high >>> 11) * 2 ** 32 + (low >>> 0)).toString(36).padStart(9, '0').slice(-9)
}

/** A call's id as a provider gets it. A digest meets every provider's rule, and is the same for call and result. */
export function wireId(id: string, rule: RegExp): string {
  return rule.test(id) ? id : digest(id)
}

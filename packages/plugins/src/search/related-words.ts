// A request and a tool often say the same thing in other words. These lists bridge the commonest gaps, and hold
// nothing that belongs to one field of work.
import { termsOf } from './terms.ts'

/** A request gives a value, such as "4 pm", where a tool names its kind. */
const kindsOfValue = {
  url: /\bhttps?:\/\/|\bwww\./i,
  email: /\w@\w/,
  currency: /[$€£¥]|\b(usd|eur|gbp|dollars?|euros?)\b/i,
  date: /\b(\d{4}-\d\d-\d\d|january|february|march|april|june|july|august|september|october|november|december|(mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow|when)\b/i,
  time: /\b\d\d?:\d\d|\d ?[ap]m\b/i,
}

/** Words that those who name tools use for one another. */
const synonyms = [
  'get fetch retrieve show read',
  'search find lookup query',
  'create add make new',
  'update edit change modify set',
  'delete remove',
  'calculate compute',
  'book reserve',
  'buy purchase',
  'price cost',
  'image photo picture',
]

let synonymTerms: string[][] | undefined

/** The names of the kinds of value that a query holds. */
export function kindsIn(query: string): string[] {
  return Object.entries(kindsOfValue).flatMap(([kind, pattern]) => (pattern.test(query) ? kind : []))
}

/** The other terms that may stand for a term. */
export function synonymsOf(term: string): string[] {
  const group = (synonymTerms ??= synonyms.map(termsOf)).find((terms) => terms.includes(term))
  return group?.filter((other) => other !== term) ?? []
}

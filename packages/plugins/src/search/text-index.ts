import MiniSearch from 'minisearch'
import { kindsIn, synonymsOf } from './related-words.ts'
import { termsOf } from './terms.ts'

/** Gives the ids of the documents that match a query, best first. */
export type Search = (query: string) => string[]

/** Something to be found. Its `details` count for half as much as its other words. */
export interface Document {
  id: string
  name?: string
  text: string | undefined
  details?: string
}

/** What a synonym counts for, beside the word itself. */
const synonymWeight = 0.4

/** Indexes documents for a search by words. */
export function indexDocuments(documents: readonly Document[]): Search {
  const index = new MiniSearch<Document>({
    fields: ['name', 'text', 'details'],
    tokenize: termsOf,
    // A number can tell one document from another, but among details it is only an example or a default.
    processTerm: (term, field) => (field !== 'details' || /\D/.test(term)) && term,
    searchOptions: {
      tokenize: (term) => [term],
      boost: { details: 0.5 },
      // Plain BM25. The library's default adds a floor to each match, which favours long documents.
      bm25: { k: 1.2, b: 0.75, d: 0 },
    },
  })
  index.addAll(documents)
  return (query) => rank(index, query)
}

/** The documents that match a query, best first. Matching many of its terms counts for more than matching one well. */
function rank(index: MiniSearch, query: string): string[] {
  const matches = new Map<string, { score: number; terms: number }>()
  // A request that repeats a word does not want it more.
  for (const term of new Set([query, ...kindsIn(query)].flatMap(termsOf))) {
    for (const [id, score] of scoresFor(index, term)) {
      const before = matches.get(id) ?? { score: 0, terms: 0 }
      matches.set(id, { score: before.score + score, terms: before.terms + 1 })
    }
  }
  return [...matches].sort(([, a], [, b]) => b.score * b.terms - a.score * a.terms).map(([id]) => id)
}

/** How well each document matches one term: as it is, as the start of a word, misspelt, or else by a synonym. */
function scoresFor(index: MiniSearch, term: string): Map<string, number> {
  const leeway = { prefix: term.length > 3, fuzzy: term.length > 5 && term.length < 20 && 0.2 }
  const scores = new Map(index.search(term, leeway).map(({ id, score }) => [id, score]))
  for (const { id, score } of synonymsOf(term).flatMap((synonym) => index.search(synonym))) {
    if (!scores.has(id)) scores.set(id, score * synonymWeight)
  }
  return scores
}

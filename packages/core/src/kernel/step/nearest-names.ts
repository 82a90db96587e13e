/** The `count` names that have the most in common with `wanted`, the nearest first. */
export function nearestNames(wanted: string, names: readonly string[], count: number): string[] {
  const wantedPairs = letterPairs(wanted)
  const likeness = (name: string): number => {
    const pairs = letterPairs(name)
    return [...pairs].filter((pair) => wantedPairs.has(pair)).length / (pairs.size + wantedPairs.size)
  }
  return names
    .map((name) => ({ name, score: likeness(name) }))
    .sort((a, b) => b.score - a.score)
    .slice(0, count)
    .map(({ name }) => name)
}

function letterPairs(name: string): Set<string> {
  const letters = ` ${name.toLowerCase().replace(/[\W_]/g, '')} `
  return new Set(Array.from({ length: letters.length - 1 }, (_, at) => letters.slice(at, at + 2)))
}

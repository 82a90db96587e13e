/** From the places in the text where a piece of a pattern may start to those where it can end. */
type Step = (starts: number[]) => number[]

const token =
  /\((\?(<?[=!]|<.*?>|:))?|\[(\\.|[^\]])*\]|\\([pPu]\{.*?\}|u\w{4}(\\u[dD][c-fC-F]..)?|x..|c.|.)|([*+?]|\{\d+,?\d*\})\??|./gsu
const counts: Record<string, string> = { '*': '{0,', '+': '{1,', '?': '{0,1' }

/**
 * `pattern.test(text)` in bounded time. The built-in engine backtracks, so `^(a+)+$` from an MCP server and forty
 * letters from a model would stop the process. This carries all places forward at once, and pays `spend` for each.
 */
export function matches({ source, flags }: RegExp, text: string, spend: (steps: number) => void): boolean {
  const tokens: string[] = source.match(token)!.reverse()
  const everywhere = [0]
  for (const character of flags ? text : text.split('')) everywhere.push(everywhere.at(-1)! + character.length)

  function atom(sticky: RegExp): Step {
    return (starts) => {
      spend(starts.length + 1)
      const ends: number[] = []
      for (sticky.lastIndex of starts) if (sticky.test(text)) ends.push(sticky.lastIndex)
      return ends
    }
  }

  function repeat(step: Step, least: number, most: number): Step {
    return (starts) => {
      const ends = new Set<number>()
      for (let times = 0; starts.length > 0; times++) {
        if (times >= least) starts = starts.filter((start) => !ends.has(start) && ends.add(start))
        starts = times < most ? step(starts) : []
      }
      return [...ends]
    }
  }

  function look(step: Step, opening: string): Step {
    const behind = opening.includes('<') && new Set(step(everywhere))
    const holds = (start: number): boolean => (behind ? behind.has(start) : step([start]).length > 0)
    return (starts) => starts.filter((start) => holds(start) === opening.endsWith('='))
  }

  function group(): Step {
    const branches: Step[][] = []
    for (let next: string | undefined = '|'; next && next !== ')'; next = tokens.pop()) {
      const steps = branches.at(-1)!
      const [, least, comma, most] = /^\{(\d+)(,?)(\d*)/.exec(counts[next[0]!] ?? next) ?? []
      // The empty atom makes even an empty branch pay.
      if (next === '|') branches.push([atom(/(?:)/y)])
      else if (least) steps.push(repeat(steps.pop()!, Number(least), Number(comma ? most || Infinity : least)))
      else if (next[0] === '(') steps.push(/[=!]$/.test(next) ? look(group(), next) : group())
      else steps.push(atom(new RegExp(next, `${flags}y`)))
    }
    return (starts) => [...new Set(branches.flatMap((steps) => steps.reduce((places, step) => step(places), starts)))]
  }

  return group()(everywhere).length > 0
}

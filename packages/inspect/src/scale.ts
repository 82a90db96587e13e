/** A stretch of time, in epoch milliseconds. */
export interface Span {
  start: number
  end: number
}

/** Where the start or the end of one of a turn's spans lies on its waterfall, from 0 to 100. */
export type Scale = (time: number) => number

/** Most of the width that one wait may take, as a share of the time spent working. */
const waitShare = 0.25
/** A wait shorter than this is never folded. */
const minFoldMs = 2000

/**
 * A scale on which work is drawn in proportion, and each long stretch with no work is folded. A day's wait for a
 * manager would otherwise leave the rest of its turn less than a pixel.
 */
export function scaleOf(spans: readonly (Span & { isWork: boolean })[]): Scale {
  const changes = new Map<number, number>()
  for (const { start, end, isWork } of spans) {
    changes.set(start, (changes.get(start) ?? 0) + Number(isWork))
    changes.set(end, (changes.get(end) ?? 0) - Number(isWork))
  }
  const times = [...changes.keys()].sort((one, other) => one - other)
  let working = 0
  const stretches = times.slice(1).map((end, index) => {
    const start = times[index] as number
    working += changes.get(start) ?? 0
    return { start, end, isIdle: working === 0 }
  })

  const workMs = stretches.reduce((total, { start, end, isIdle }) => (isIdle ? total : total + end - start), 0)
  const foldedMs = Math.max(1, workMs * waitShare)
  const offsets = new Map<number, number>()
  let width = 0
  for (const { start, end, isIdle } of stretches) {
    const isFolded = isIdle && end - start > Math.max(minFoldMs, foldedMs)
    width += isFolded ? foldedMs : end - start
    offsets.set(end, width)
  }
  return (time) => (100 * (offsets.get(time) ?? 0)) / (width || 1)
}

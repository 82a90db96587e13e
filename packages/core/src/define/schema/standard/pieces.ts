import { countValues, isCollection, type Collection } from './validate.ts'

/** About how many values one piece holds. */
const pieceSize = 1000
/** A collection with no more entries than this may be a tuple or a fixed set of fields, so it keeps its shape. */
const maxFixedEntries = 64

/** A small part of a large value, still inside its parents, so that the schema of the whole applies to it. */
export interface Piece {
  value: unknown
  /** Turns a path in the piece into the path in the whole. Gives nothing for a place outside the part. */
  locate(path: string[]): string[] | undefined
}

type Key = string | number

/** Cuts the long lists and records of a value into pieces. `seen` stops it from following a cycle. */
export function* piecesOf(value: unknown, seen = new Set<unknown>()): Generator<Piece> {
  if (!isCollection(value) || seen.has(value)) return
  seen.add(value)
  const keys = Array.isArray(value) ? undefined : Object.keys(value)
  const isFixed = (keys ?? (value as unknown[])).length <= maxFixedEntries
  let run: Key[] = []
  let runSize = 0
  for (const key of keys ?? (value as unknown[]).keys()) {
    const child = childOf(value, key)
    const size = countValues(child, pieceSize)
    if (size > pieceSize) {
      for (const piece of piecesOf(child, seen)) yield wrap(value, isFixed, new Map([[key, piece]]))
      continue
    }
    run.push(key)
    runSize += size
    if (runSize < pieceSize) continue
    yield pieceOfRun(value, isFixed, run)
    run = []
    runSize = 0
  }
  if (run.length > 0) yield pieceOfRun(value, isFixed, run)
}

/** A piece with some of a collection's entries, each of them whole. */
function pieceOfRun(parent: Collection, isFixed: boolean, keys: Key[]): Piece {
  const whole = (key: Key): Piece => ({ value: childOf(parent, key), locate: (path) => path })
  return wrap(parent, isFixed, new Map(keys.map((key) => [key, whole(key)])))
}

/** Puts pieces of some entries into a copy of their parent. A fixed parent keeps a stand-in for each other entry. */
function wrap(parent: Collection, isFixed: boolean, children: Map<Key, Piece>): Piece {
  const isArray = Array.isArray(parent)
  const allKeys = (): Key[] => (isArray ? [...parent.keys()] : Object.keys(parent))
  const keys = isFixed ? allKeys() : [...children.keys()]
  const values = keys.map((key) => (children.has(key) ? children.get(key)!.value : emptied(childOf(parent, key))))
  return {
    value: isArray ? values : Object.fromEntries(keys.map((key, index) => [key, values[index]])),
    locate([step, ...rest]) {
      const key = isArray ? keys[Number(step)] : step
      const inner = key === undefined ? undefined : children.get(key)?.locate(rest)
      return inner && [String(key), ...inner]
    },
  }
}

/** Keeps a single value, which may be the tag of a union, and empties a collection. */
function emptied(value: unknown): unknown {
  if (!isCollection(value)) return value
  return Array.isArray(value) ? [] : {}
}

function childOf(parent: Collection, key: Key): unknown {
  return (parent as Record<Key, unknown>)[key]
}

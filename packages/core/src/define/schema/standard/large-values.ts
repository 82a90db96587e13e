// Schema libraries list every issue, and a million of them do not fit in a small heap.
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { config, type GenericSchema } from 'valibot'
import { maxIssues, pathOf, type Issue, type Verdict } from '../issues.ts'
import { piecesOf, type Piece } from './pieces.ts'

/**
 * A value is refused without a check of the whole once its pieces have this many issues. It is high because a rule that
 * compares items with each other can fail on a piece and hold for the whole.
 */
const maxPieceIssues = 50_000

interface ZodSchema {
  safeParseAsync(value: unknown, options: object): Promise<{ data?: unknown; error?: { issues: Issue[] } }>
}

/** Checks a value that has thousands of parts, in bounded memory. */
export async function validateLarge(schema: StandardSchemaV1, value: unknown): Promise<Verdict> {
  const issues = await screenPieces(schema, value)
  return issues ? { issues } : validateWhole(schema, value)
}

/** Checks a value piece by piece, and gives the first issues if there are too many for a check of the whole. */
async function screenPieces(schema: StandardSchemaV1, value: unknown): Promise<Issue[] | undefined> {
  const first: Issue[] = []
  let count = 0
  for (const piece of piecesOf(value)) {
    const issues = await issuesIn(schema, piece)
    first.push(...issues.slice(0, maxIssues + 1 - first.length))
    count += issues.length
    if (count > maxPieceIssues) return first
  }
  return undefined
}

/** The issues with a piece's own items, under their paths in the whole. The others come from the cutting. */
async function issuesIn(schema: StandardSchemaV1, piece: Piece): Promise<Issue[]> {
  try {
    const { issues = [] } = await schema['~standard'].validate(piece.value)
    return Array.from(issues).flatMap((issue) => {
      const path = piece.locate(pathOf(issue))
      return path ? { ...issue, message: issue.message, path } : []
    })
  } catch {
    // A user's check may throw because it was given only a part. The check of the whole will tell.
    return []
  }
}

/**
 * Checks the whole value, and asks the library to stop at the first issue where it can. That covers a failed union,
 * whose issues the pieces do not count. It is not enough alone, as Zod goes on after a failed check such as `min`.
 */
async function validateWhole(schema: StandardSchemaV1, value: unknown): Promise<Verdict> {
  if (isValibot(schema)) return config(schema, { abortEarly: true })['~standard'].validate(value)
  if (!isZod(schema)) return schema['~standard'].validate(value)
  const { data, error } = await schema.safeParseAsync(value, { abortEarly: true })
  return error ? { issues: error.issues } : { value: data }
}

function isValibot(schema: StandardSchemaV1): schema is StandardSchemaV1 & GenericSchema {
  return schema['~standard'].vendor === 'valibot' && '~run' in schema
}

function isZod(schema: StandardSchemaV1): schema is StandardSchemaV1 & ZodSchema {
  return schema['~standard'].vendor === 'zod' && 'safeParseAsync' in schema
}

import { addUsage, checkOptions, type Usage, type UsageByModel } from 'pawl'
import * as v from 'valibot'
import type { Database } from '../driver.ts'
import { allOf, fixedSql, sql, type Sql } from '../sql.ts'
import type { Labels } from '../types.ts'
import { detailsOf } from './details.ts'
import { labelsSchema } from './labels.ts'
import { threadsWith } from './list.ts'
import { selectFromIndex } from './reindex.ts'

/** The sum of one figure, or a thread whose row does not hold its usage. */
type UsageRow =
  | { kind: 'billed' | 'unbilled'; name: string; a: string; b: string | null; c: string | null; amount: unknown }
  | { kind: 'unread'; name: string; a: string }
  | { kind: 'none' }

/** `Store.usage`. It adds up whatever numbers a usage has, so that it need not know their names. */
export async function usage(db: Database, scope: Labels | undefined, options: object = {}): Promise<UsageByModel> {
  const { labels } = checkOptions('usage()', v.strictObject({ labels: v.optional(labelsSchema()) }), options)
  const { from, conditions } = await threadsWith(scope, labels)
  const rows = await selectFromIndex<UsageRow>(db, (isWhole) => {
    const threads = sql`SELECT t.thread, t.id, ${db.usageInDetails} AS used FROM ${from} WHERE ${allOf([isWhole, ...conditions])}`
    return sql`SELECT * FROM (WITH chosen AS MATERIALIZED (${threads}) ${sums()}
      UNION ALL SELECT 'unread', thread, id, NULL, NULL, NULL FROM chosen WHERE used IS NULL
      UNION ALL SELECT 'none', NULL, NULL, NULL, NULL, NULL WHERE ${isWhole}) AS found`
  })

  // `addUsage` must meet the usages that have a cost apart from those without, to know what the cost does not cover.
  const sumsOf = { billed: {}, unbilled: {} }
  const shares: UsageByModel[] = []
  for (const row of rows) {
    if (row.kind === 'unread') {
      shares.push((await detailsOf(db, { thread: row.name, id: row.a, details: null }, scope)).usageByModel)
    } else if (row.kind !== 'none') {
      const path = [row.name, row.a, row.b, row.c].filter((name) => name !== null)
      sumsOf[row.kind] = withValue(sumsOf[row.kind], path, Number(row.amount)) as UsageByModel
    }
  }
  const total = new Map<string, Usage>()
  for (const share of shares.concat(sumsOf.billed, sumsOf.unbilled)) {
    for (const [model, used] of Object.entries(share)) total.set(model, addUsage(total.get(model), used))
  }
  return Object.fromEntries(total)
}

/** A usage nests up to three deep, as in `withoutCost.hostedCalls.web_search`. */
function sums(): Sql {
  const isObject = (value: string): string => `substr(CAST(${value} AS text), 1, 1) = '{'`
  const within = (field: string): string => `json_each(CASE WHEN ${isObject(`${field}.value`)} THEN ${field}.value END)`
  const leaf = 'coalesce(c.value, b.value, a.value)'
  return fixedSql(`SELECT CASE WHEN m.value ->> 'cost' IS NULL THEN 'unbilled' ELSE 'billed' END AS kind,
      m.key AS name, a.key AS a, b.key AS b, c.key AS c, sum(CAST(CAST(${leaf} AS text) AS numeric)) AS amount
    FROM chosen CROSS JOIN json_each(used) AS m CROSS JOIN json_each(m.value) AS a
      LEFT JOIN ${within('a')} AS b ON true LEFT JOIN ${within('b')} AS c ON true
    WHERE NOT ${isObject(leaf)} GROUP BY 1, 2, 3, 4, 5`)
}

function withValue(object: unknown, [name, ...rest]: string[], value: number): unknown {
  if (name === undefined) return value
  const fields: Record<string, unknown> = Object(object)
  return { ...fields, [name]: withValue(Object.hasOwn(fields, name) ? fields[name] : undefined, rest, value) }
}

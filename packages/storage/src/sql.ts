/** A value for a statement's `?`. */
export type Parameter = string | number | null

/** A statement, or a part of one, with a `?` for each parameter. */
export interface Sql {
  text: string
  parameters: Parameter[]
}

/** Builds a statement. Each value becomes a parameter and is never part of the text, unless it is itself `Sql`. */
export function sql(texts: TemplateStringsArray, ...values: (Parameter | Sql)[]): Sql {
  const built: Sql = { text: texts[0] ?? '', parameters: [] }
  for (const [index, value] of values.entries()) {
    const part = isSql(value) ? value : { text: '?', parameters: [value] }
    built.text += part.text + texts[index + 1]
    built.parameters.push(...part.parameters)
  }
  return built
}

/** Puts `separator` between the parts. */
export function joinSql(parts: Sql[], separator: string): Sql {
  return { text: parts.map(({ text }) => text).join(separator), parameters: parts.flatMap((part) => part.parameters) }
}

/** SQL that Pawl wrote itself and that has no parameters. */
export function fixedSql(text: string): Sql {
  return { text, parameters: [] }
}

/** The values, as parameters with commas between them. */
export function listSql(values: Parameter[]): Sql {
  return { text: values.map(() => '?').join(', '), parameters: values }
}

/** The condition that all of these hold. */
export function allOf(conditions: (Sql | undefined | false)[]): Sql {
  const given = conditions.filter((condition) => !!condition)
  return given.length > 0 ? joinSql(given, ' AND ') : always
}

/** A condition that always holds. */
export const always: Sql = { text: '1 = 1', parameters: [] }

function isSql(value: Parameter | Sql): value is Sql {
  return typeof value === 'object' && value !== null
}

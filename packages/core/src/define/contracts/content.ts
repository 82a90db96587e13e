import * as v from 'valibot'
import { ConfigError, messageOf } from './errors.ts'
import { dataPartFields, partsSchema, type DataPart, type Part } from './items.ts'
import { defined, isRecord, toJson, type Json, type OnLoss } from './json.ts'
import { checkOptions } from './options.ts'
import type { Warning } from './result.ts'
import { copyData } from './state.ts'

/** A tool output that the model gets as parts, not as JSON text. */
export type Content = { type: 'pawl.content'; parts: Part[] }

const madeByContent = Symbol.for('pawl.content')

/** A tool output with images or files. */
export function content(parts: readonly Part[]): Content {
  const output: Content = { type: 'pawl.content', parts: checkOptions('content()', partsSchema(), parts) }
  return Object.defineProperty(output, madeByContent, { value: true })
}

/** Whether a tool result's `output` came from `content()`. A runner sends its parts in place of JSON text. */
export function isContent(output: unknown): output is Content {
  return isRecord(output) && output.type === 'pawl.content' && v.is(partsSchema(), output.parts)
}

/** A tool's return value as it is stored. Data that merely looks like content, say from a web page, stays text. */
export function toOutput(returned: unknown, onLoss?: OnLoss): Json {
  const output = toJson(returned, onLoss)
  return isContent(output) && !(madeByContent in Object(returned)) ? JSON.stringify(output) : output
}

/** A stored output as a tool would have returned it, and could return it again. */
export function fromStoredOutput(output: unknown): unknown {
  return isContent(output) ? content(output.parts) : copyData(output)
}

/** Warns of the first value that is left out of a tool's output. Failing the call would hide that its effect has happened. */
export function lossWarner(toolName: string, warn: (warning: Warning) => void): OnLoss {
  let hasWarned = false
  return (description) => {
    const message = `The output of "${toolName}" held ${description}, which JSON has no form for. Return text or plain data, or content() for an image or a file.`
    if (!hasWarned) warn({ code: 'output_left_out', message })
    hasWarned = true
  }
}

/** The parts that the HTTP handlers make themselves. */
const reservedNames = ['', 'subagent', 'background', 'tool-progress']

/** Checks a data part and copies it as JSON, as `ctx.write` does. */
export function dataPart(part: unknown): DataPart {
  const { name, id, data } = checkOptions('A data part', v.strictObject(dataPartFields()), part)
  if (reservedNames.includes(name)) throw new ConfigError(`A data part cannot be named "${name}". Choose another name.`)
  return defined({ name, id, data: storable(`The data part "${name}"`, toJson, data) })
}

/** A value converted for storing, or a `ConfigError` that begins with `owner`. */
export function storable<T>(owner: string, convert: (value: unknown) => T, value: unknown): T {
  try {
    return convert(value)
  } catch (cause) {
    throw new ConfigError(`${owner}: the value must be JSON. ${messageOf(cause)}`, { cause })
  }
}

/**
 * The code that runs in the engine before a program. It defines `tools`, `console` and `Math.random`, and gives the
 * host `start`, `settle` and `trackRejection`. The host reads only strings from it, and the host's functions stay in this
 * closure.
 */
export const prelude = `(host, toolNamesJson, seed, lacksTools) => {
  const { parse, stringify } = JSON
  const toolNames = parse(toolNamesJson)
  const waiting = Object.create(null)
  const calls = new WeakSet()
  const uncaught = new Map()
  let issued = 0

  // JSON would turn each of these into {}.
  const spellOut = (key, value) => {
    if (value instanceof Error) return { name: value.name, message: value.message, ...value }
    if (value instanceof Map) return Object.fromEntries(value)
    if (value instanceof Set) return [...value]
    if (value instanceof Promise) throw new TypeError('A promise was used as a value. Await it first.')
    return typeof value === 'bigint' ? String(value) : value
  }

  const showWithoutRepeats = (value) => {
    const seen = new Set()
    return stringify(value, (key, field) => {
      if (field instanceof Promise) return '[Promise: await it]'
      if (typeof field !== 'object' || field === null) return spellOut(key, field)
      if (seen.has(field)) return '[Shown above]'
      seen.add(field)
      return spellOut(key, field)
    })
  }

  const show = (value) => {
    if (value instanceof AggregateError) return String(value) + ': ' + value.errors.map(show).join('; ')
    if (value instanceof Error) return String(value) + (value.toolName ? ' (from ' + value.toolName + ')' : '')
    if (typeof value !== 'object') return String(value)
    for (const write of [() => stringify(value, spellOut), () => showWithoutRepeats(value)]) {
      try {
        return write()
      } catch {}
    }
    return Object.prototype.toString.call(value)
  }

  const callTool = (name, input = {}) => {
    const call = new Promise((resolve, reject) => {
      // Made now, while the stack still shows the line of the call.
      const error = new Error()
      const json = stringify(input, spellOut) ?? 'null'
      waiting[++issued] = { resolve, reject, error }
      host.call(issued, name, json, String(error.stack))
    })
    calls.add(call)
    return call
  }

  const tools = Object.create(null)
  for (const name of toolNames) tools[name] = (input) => callTool(name, input)
  globalThis.tools = new Proxy(tools, {
    get(_, name) {
      if (name in tools || typeof name === 'symbol' || name === 'then' || name === 'toJSON') return tools[name]
      if (lacksTools) return (input) => callTool(name, input)
      throw new TypeError('There is no tool ' + stringify(name) + '. The tools are ' + toolNamesJson + '.')
    },
  })

  let hasRoom = true
  const log = (...values) => {
    if (hasRoom) hasRoom = host.log(values.map(show).join(' '))
  }
  // A missing method would end a program half-way through its effects.
  globalThis.console = { assert: (isTrue, ...values) => void (isTrue || log('Assertion failed:', ...values)) }
  for (const name of ['log', 'info', 'warn', 'error', 'debug', 'table', 'dir', 'trace', 'group', 'groupCollapsed']) {
    console[name] = log
  }
  for (const name of ['groupEnd', 'time', 'timeLog', 'timeEnd', 'count', 'countReset', 'clear']) console[name] = () => {}

  // The sfc32 generator. The engine's own could change in an upgrade, while a program is waiting.
  let [a, b, c, counter] = [0, 0, 0, 1]
  Math.random = () => {
    const next = (a + b + counter++) | 0
    a = b ^ (b >>> 9)
    b = (c + (c << 3)) | 0
    c = (((c << 21) | (c >>> 11)) + next) | 0
    return (next >>> 0) / 2 ** 32
  }
  for (const character of seed.padEnd(seed.length + 12)) {
    a ^= character.codePointAt(0)
    Math.random()
  }

  // Only a promise of the program's own stands for its result. Other last values were not meant for the model.
  const resultOfScript = ({ value }) => (value instanceof Promise && !calls.has(value) ? value : undefined)

  const finish = (result) => {
    let json
    try {
      json = stringify(result, spellOut) ?? ''
    } catch (error) {
      return host.fail('The program ran to its end, but its result is not JSON. ' + show(error), '')
    }
    host.finish(json, [...new Set(uncaught.values())].slice(0, 10).map(show).join('; '))
  }

  return {
    async start(program) {
      try {
        finish(await (typeof program === 'function' ? program() : program.then(resultOfScript)))
      } catch (error) {
        host.fail(error instanceof Error ? show(error) : 'Uncaught ' + show(error), String(error?.stack))
      }
    },
    settle(id, ok, json) {
      const { resolve, reject, error } = waiting[id]
      delete waiting[id]
      if (ok) resolve(parse(json))
      else reject(Object.assign(error, parse(json)))
    },
    trackRejection: (promise, reason, isHandled) => (isHandled ? uncaught.delete(promise) : uncaught.set(promise, reason)),
  }
}`

import { JSValueHandle, type QuickJS } from 'quickjs-wasi'
import type { Ending, Program } from '../sandbox.ts'
import { createEngine } from './engine.ts'
import { prelude } from './prelude.ts'
import { lineIn, load, toJavaScript } from './source.ts'

/** A program in its engine. */
interface Session {
  readonly program: Program
  /** The first reason to end. The engine may run on for a moment, but nothing it then does is heard. */
  ending?: Ending
  /** The calls that the program has made since it last had to wait. */
  issued: { id: number; toolName: string; json: string }[]
  argumentBytes: number
}

/** A call's outcome, as the prelude's `settle` takes it. */
type Delivery = [id: number, ok: boolean, json: string]

/** Runs a program in a new engine, which is freed when the program ends or its signal aborts. */
export async function runProgram(wasm: WebAssembly.Module, program: Program): Promise<Ending> {
  const source = toJavaScript(program.code)
  if (typeof source !== 'string') return source
  const { limits, signal } = program
  const session: Session = { program, issued: [], argumentBytes: 0 }
  let guest: JSValueHandle
  const engine: QuickJS = await createEngine(wasm, program, {
    mustStop(instructions) {
      // For a loop, the engine knows only the last line before it that could have thrown.
      if (instructions > limits.instructions) {
        session.ending ??= pastLimit(`${limits.instructions} instructions, on or after this line`)
      }
      return !!session.ending
    },
    onUnhandledRejection(...rejection) {
      if (!session.ending) guarded(session, () => tell(engine, guest, 'trackRejection', rejection))
    },
  })

  return new Promise((resolve) => {
    let outstanding = 0
    let isOver = false

    function end(ending: Ending): void {
      isOver = true
      signal.removeEventListener('abort', onAbort)
      engine.dispose()
      resolve(ending)
    }

    function onAbort(): void {
      end({ ok: false, error: 'The program was stopped.' })
    }

    /** Runs the program until it has to wait, and only then makes its calls, so that one which fails first makes none. */
    function advance(enter: () => void): void {
      if (isOver) return
      guarded(session, () => {
        enter()
        engine.executePendingJobs()
      })
      if (session.ending?.ok !== false) session.issued.splice(0).forEach(forward)
      if (session.ending) end(session.ending)
      else if (outstanding === 0) end({ ok: false, error: 'The program waits for a promise that nothing can settle.' })
    }

    function forward({ id, toolName, json }: Session['issued'][number]): void {
      outstanding++
      program.call(toolName, JSON.parse(json)).then(
        (output) => deliver([id, true, JSON.stringify(output ?? null)]),
        ({ name, message, code }) => deliver([id, false, JSON.stringify({ name, message, code, toolName })]),
      )
    }

    function deliver(delivery: Delivery): void {
      outstanding--
      advance(() => tell(engine, guest, 'settle', delivery))
    }

    if (signal.aborted) return onAbort()
    signal.addEventListener('abort', onAbort)
    advance(() => {
      const setting = [
        hostFunctions(engine, session),
        JSON.stringify(program.toolNames),
        program.seed,
        program.lacksTools,
      ]
      guest = invoke(engine, engine.evalCode(prelude), setting)
      invoke(engine, guest.getProp('start'), [load(engine, source)])
    })
  })
}

/** What is thrown here is what a program cannot catch: a syntax error, an interrupt, or a lack of memory. */
function guarded(session: Session, useEngine: () => void): void {
  try {
    useEngine()
  } catch (thrown) {
    const { name, message, stack } = thrown as Error
    const { memoryBytes } = session.program.limits
    session.ending ??=
      message === 'out of memory'
        ? pastLimit(`${memoryBytes} bytes of memory`)
        : { ok: false, error: `${name}: ${message}` }
    if (!session.ending.ok) session.ending.line ??= lineIn(stack)
  }
}

/** The prelude's `host`: all that code in the engine can do to the world outside. */
function hostFunctions(engine: QuickJS, session: Session): JSValueHandle {
  const { limits, log } = session.program
  const functions: Record<string, (...args: string[]) => boolean | void> = {
    call(id, toolName, json, stack) {
      session.argumentBytes += new TextEncoder().encode(json).length
      if (Number(id) > limits.calls) session.ending = pastLimit(`${limits.calls} calls`, stack)
      else if (session.argumentBytes > limits.memoryBytes) {
        session.ending = pastLimit(`${limits.memoryBytes} bytes of arguments`, stack)
      } else session.issued.push({ id: Number(id), toolName, json })
    },
    log,
    finish(json, uncaught) {
      session.ending = { ok: true, json: json || undefined, uncaught: uncaught || undefined }
    },
    fail(error, stack) {
      session.ending = { ok: false, error, line: lineIn(stack) }
    },
  }
  const host = engine.newObject()
  for (const [name, handle] of Object.entries(functions)) {
    const callback = (...args: JSValueHandle[]): JSValueHandle =>
      !session.ending && handle(...args.map(String)) ? engine.true : engine.false
    host.setProp(name, engine.newFunction(name, callback))
  }
  return host
}

/** Calls one of the prelude's functions, and frees the handles that it took. */
function tell(engine: QuickJS, guest: JSValueHandle, name: string, args: unknown[]): void {
  engine.withScope(() => void invoke(engine, guest.getProp(name), args))
}

function invoke(engine: QuickJS, callee: JSValueHandle, args: unknown[]): JSValueHandle {
  const handles = args.map((value) => (value instanceof JSValueHandle ? value : engine.hostToHandle(value)))
  return engine.callFunction(callee, engine.undefined, ...handles)
}

function pastLimit(limit: string, stack?: string): Ending {
  return { ok: false, error: `The program went past its limit of ${limit}.`, line: lineIn(stack) }
}

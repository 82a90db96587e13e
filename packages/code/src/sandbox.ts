import type { Json } from 'pawl'

/** What one program may use. */
export interface Limits {
  /** How many tool calls it may make. Defaults to 1,000. */
  calls: number
  /** The size of its heap, and separately of all its calls' arguments together. Defaults to 32 MiB. */
  memoryBytes: number
  /** How many jumps and function calls it may execute. Defaults to 10 million. */
  instructions: number
}

/** A program, with all that it can reach of the world. */
export interface Program {
  /** The body of an async function, in JavaScript or TypeScript. */
  code: string
  toolNames: readonly string[]
  /** Whether some tools are away for now. A call to any other name then reaches `call` too. */
  lacksTools: boolean
  limits: Limits
  /** Decides what `Math.random` gives. */
  seed: string
  /** Aborts when the program is no longer wanted, as on a pause. None of it may run after that. */
  signal: AbortSignal
  /** The program's clock, in milliseconds since 1970. */
  now(): number
  /** Calls a tool. The program must be given each outcome as soon as it comes. */
  call(toolName: string, input: Json): Promise<unknown>
  /** Takes a line from `console`, and says whether there is room for another. */
  log(line: string): boolean
}

/**
 * How a program ended: with an error, or with the JSON text of what it returned, if anything. `uncaught` describes the
 * rejections that nothing in it handled.
 */
export type Ending =
  | { ok: true; json: string | undefined; uncaught?: string | undefined }
  | { ok: false; error: string; line?: number | undefined }

/** Runs programs apart from the host. Given the same outcomes in the same order, a program must make the same calls. */
export interface Sandbox {
  /** What the model should know about the language, in a sentence or two. */
  description: string
  /** Rejects only if the sandbox itself cannot work. */
  run(program: Program): Promise<Ending>
}

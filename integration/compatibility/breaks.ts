/** A sample of the last release's docs that today's build breaks on purpose. */
export interface Break {
  /** Its page and its place there, such as `http-1` for the first in `docs/http.md`. */
  sample: string
  /** Words from the entry of `CHANGELOG.md` that announces the break. */
  announced: string
  /** That entry's upgrade step, as a text in the sample and its replacement. */
  upgrade?: [string, string]
  /** Or, where the sample now does something else, a text in its old trace and what stands there today. */
  trace?: [string, string]
}

/** Every such sample. Any other must compile, and do what it did. */
export const breaks: Break[] = [
  {
    sample: 'operating-2',
    announced: "A handle's labels are merged into the thread's",
    trace: ['"tenant":"acme",', '"tenant":"acme","user":"u1",'],
  },
]

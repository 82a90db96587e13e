import type { Entry, Thread } from 'pawl'

const hide = (value: unknown): string => Buffer.from(JSON.stringify(value)).toString('base64')
const reveal = (text: unknown) => JSON.parse(Buffer.from(String(text), 'base64').toString())

function wrapper(seal: (entry: Entry) => Entry, unseal: (entry: Entry) => Entry): (thread: Thread) => Thread {
  return (thread) => ({
    ...thread,
    read: async (...range) => (await thread.read(...range)).map(unseal),
    append: (at, entries, summary) => thread.append(at, entries.map(seal), summary),
  })
}

const withContents = (change: (value: unknown) => unknown) => (entry: Entry) => {
  const names = ['input', 'items', 'item', 'message', 'data'].filter((name) => name in entry)
  return { ...entry, ...Object.fromEntries(names.map((name) => [name, change(entry[name])])) }
}

/** Wrappers that stand in for encryption, by what they hide. */
export const ciphers = {
  'whole entries': wrapper(
    (entry) => ({ v: 3, type: 'sealed', text: hide(entry) }),
    ({ text }) => reveal(text),
  ),
  'all but the type and the writers': wrapper(
    ({ v, type, writer, after, ...rest }) => ({ v, type, writer, after, text: hide(rest) }),
    ({ text, ...clear }) => ({ ...clear, ...reveal(text) }),
  ),
  'only the contents': wrapper(withContents(hide), withContents(reveal)),
}

import type { Entry, PendingRequest, ThreadSummary } from 'pawl'

/**
 * Keeps the index from showing what the log hides. A wrapper that encrypts entries passes the summary on as it is, with
 * the inputs of open requests. So a handle keeps an input only if it has seen it in the clear, in the log.
 */
export interface InputFilter {
  /** The handle has read these entries. `isFromStart`: they begin the thread, or begin at its last checkpoint. */
  noteRead(entries: Entry[], isFromStart: boolean): void
  /** The summary to store with these entries. */
  filter(summary: ThreadSummary, entries: Entry[]): ThreadSummary
}

/** A filter for one handle. */
export function createInputFilter(): InputFilter {
  const inputsInLog = new Map<unknown, unknown>()
  /** Whether a request that the handle has not come across may be in the clear, in entries that it has not read. */
  let mayBeUnread = true

  function noteRequests(entries: Entry[]): void {
    for (const entry of entries) if (entry?.type === 'ask') inputsInLog.set(entry.id, entry.input)
  }

  function isInTheClear({ id, input }: PendingRequest): boolean {
    if (!inputsInLog.has(id)) return mayBeUnread
    return inputsInLog.get(id) === input || JSON.stringify(inputsInLog.get(id)) === JSON.stringify(input)
  }

  return {
    noteRead(entries, isFromStart) {
      if (isFromStart) mayBeUnread = isClearCheckpoint(entries[0])
      noteRequests(entries)
    },
    filter(summary, entries) {
      noteRequests(entries)
      if (entries.some((entry) => typeof entry?.writer !== 'string')) mayBeUnread = false
      const pending = summary.pending.map((each) => (isInTheClear(each) ? each : { ...each, input: undefined }))
      return { ...summary, pending }
    },
  }
}

/** A checkpoint holds the inputs of the requests that were open. */
function isClearCheckpoint(entry: Entry | undefined): boolean {
  return entry?.type === 'checkpoint' && typeof entry.data === 'string' && entry.data.includes('"requests":')
}

import { isAmended } from '../../define/contracts/input.ts'
import type { Item } from '../../define/contracts/items.ts'
import type { Fact, LogEntry } from './entries.ts'

/** The newest version of the stored format. This release reads it and every version before it. */
export const newestVersion = 2

/** A fact as an entry. It gets the lowest version that reads it correctly, so that a deploy can roll back. */
export function stamp(fact: Fact, writer: string): LogEntry {
  return { v: fitsVersion1(fact) ? 1 : 2, ...fact, writer, at: Date.now() }
}

/** Whether a reader of version 1, which skips fields that it does not know, would take the fact rightly. */
function fitsVersion1(fact: Fact): boolean {
  switch (fact.type) {
    case 'lease':
    case 'release':
    case 'step':
    case 'repair':
    case 'state':
    case 'ask':
    case 'start':
    case 'unstart':
    case 'end':
      return true
    case 'child':
      return fact.keptAs === undefined && !fact.inherits
    case 'turn':
      return isPlainMessage(fact) && fact.inCharge === undefined
    case 'decision':
      return fact.sentAt === undefined && !isAmended(fact.decision)
    case 'result':
      return !isPending(fact.item) && fact.handoff === undefined
    default:
      return false
  }
}

function isPlainMessage({ input, rewind, transformed }: Fact<'turn'>): boolean {
  return input.length > 0 && rewind === undefined && !transformed && !input.some(isPending)
}

function isPending(item: Item): boolean {
  return item.type === 'tool_result' && item.code === 'pending'
}

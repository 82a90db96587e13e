import { checkOptions } from 'pawl'
import * as v from 'valibot'
import { checkIndexed, openDatabase, type Database, type Driver } from './driver.ts'
import { fork } from './fork.ts'
import { createTicker, type Ticker } from './live/ticker.ts'
import { openNotes } from './notes.ts'
import { checkChanges, ForbiddenError, scopeWithin } from './scope.ts'
import { checkId } from './table.ts'
import { claimDue, claimDueKey, type Claim } from './thread-index/claims.ts'
import { labelChangesSchema, labelsSchema } from './thread-index/labels.ts'
import { list } from './thread-index/list.ts'
import { reindex } from './thread-index/reindex.ts'
import { setLabels } from './thread-index/set-labels.ts'
import { usage } from './thread-index/usage.ts'
import { deleteThread, openThread } from './thread.ts'
import type { Labels, Store } from './types.ts'

/** A store as `wake` sees it. */
export interface WakeableStore extends Store {
  [claimDueKey](): AsyncGenerator<Claim | undefined, void>
}

/** The store on top of a driver. */
export function createStore(driver: Driver, { index }: { index: boolean }): Store {
  const db = openDatabase(driver, index)
  return storeOf(db, createTicker(db), undefined)
}

function storeOf(db: Database, ticker: Ticker, scope: Labels | undefined): WakeableStore {
  return {
    thread(id, options = {}) {
      checkId('thread()', id)
      const { labels } = checkOptions('thread()', v.strictObject({ labels: v.optional(labelsSchema()) }), options)
      if (labels) checkIndexed(db)
      checkChanges(scope, labels)
      return openThread(db, id, { ticker, scope, labels })
    },
    scope(labels) {
      checkIndexed(db)
      return storeOf(db, ticker, scopeWithin(scope, labels))
    },
    async setLabels(id, given) {
      checkId('setLabels()', id)
      const { labels } = checkOptions('setLabels()', v.object({ labels: labelChangesSchema() }), { labels: given })
      checkChanges(scope, labels)
      await setLabels(db, id, labels, { scope })
    },
    fork: (id, newId, options) => fork(db, { ticker, scope }, { id, newId }, options),
    list: (options) => list(db, scope, options),
    usage: (options) => usage(db, scope, options),
    notes: (owner) => openNotes(db, scope, owner),
    async delete(id) {
      checkId('delete()', id)
      await deleteThread(db, id, scope)
    },
    async reindex(options) {
      if (scope) throw new ForbiddenError('reindex() reaches every thread. Call it on the store that has no scope.')
      return reindex(db, options)
    },
    [claimDueKey]: () => claimDue(db, scope),
  }
}

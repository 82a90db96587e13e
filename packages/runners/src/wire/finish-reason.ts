import type { FinishReason } from 'pawl'
import { abnormalEnd } from './failures.ts'

/** The words for each ending. Gateways pass on those of the provider behind them, so all APIs share one list. */
const endings: [FinishReason, RegExp][] = [
  [
    'stop',
    /^(stop(.sequence|.word)?|end(.turn|.of.turn)?|eos(.token)?|complete(d)?|finish(ed)?|normal|tool.(calls?|use)|function.call)$/i,
  ],
  [
    'length',
    /^((model.|max.|context.)?length|max.(output.|completion.)?tokens|max.(tool.calls|messages)|token.limit|model.context.window.exceeded|incomplete)$/i,
  ],
  [
    'filtered',
    /^(content.filter|sensitive|refusal|guardrail|(image.)?(safety|recitation|prohibited.content)|blocklist|spii)/i,
  ],
  ['continue', /^(pause_turn|compaction)$/],
]

/** A gateway's own word is trusted beside a provider's that is merely unknown, but not beside one of these. */
const failures =
  /malformed|unexpected|error|abort|fail|cancel|interrupt|time.?out|insufficient|too.many|^other$|^language$/i

function knownEnding(word: string): FinishReason | undefined {
  return endings.find(([, words]) => words.test(word))?.[0]
}

/**
 * What a provider's word for the end of a response means. It throws for a word that is not known, since the response
 * may have been cut anywhere. A gateway can report an ordinary end although its provider, in `nativeWord`, did not.
 */
export function finishReasonOf(word: string, nativeWord: string = ''): FinishReason {
  const ending = knownEnding(word)
  if (!ending) throw abnormalEnd(word)
  if (ending !== 'stop' || !nativeWord) return ending
  if (failures.test(nativeWord)) throw abnormalEnd(nativeWord)
  return knownEnding(nativeWord) ?? ending
}

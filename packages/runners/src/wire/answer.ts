import type { Item } from 'pawl'
import { keep } from './items.ts'
import { withinLimits } from './json-scan.ts'

/** Maps a typed answer among new `items` back to the agent's schema, and keeps what the model wrote for replay. */
export function restoreAnswer(items: Item[], source: string, restore: (json: string) => string = (json) => json): void {
  const answer = items.findLast((item) => item.type === 'message')
  if (typeof answer?.content !== 'string') return
  const written = answer.content
  // A server that does not enforce the schema may leave the model's thinking before the answer, or a fence around it.
  const isBare = (text: string): boolean => /^\s*(?!\[THINK\])[[{"]/.test(text)
  const said = isBare(written)
    ? written
    : written.replace(/^.*?(<\/(think(ing)?|thought|reasoning)>|\[\/THINK\])\s*/s, '')
  const json = isBare(said) ? said : (/```(?:json)?(.*)```/is.exec(said)?.[1] ?? said)
  const restored = withinLimits(json) ? restore(json) : json
  answer.content = restored === json ? said : restored
  if (answer.content !== written) keep(answer, source, { written })
}

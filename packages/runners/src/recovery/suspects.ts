// What a refusal may be about. This goes by the names of fields and things, since sentences change.
import type { RunnerContext, RunnerError } from 'pawl'
import { canOmit, fileOmissions } from './omissions.ts'
import { deferredTools, settings, thinking, type Setting } from './settings.ts'

/** Settings to weaken, in order, and omissions from the history. */
export type Repair = (Setting | string)[]

const reasoning =
  /thinking`? block|redacted_thinking|different conversation|encrypted.content|signature|reasoning.{0,12}(item|content)|\brs_\w/i
const quotations =
  /:\/\/\S+|(?<!\w)(['"`])[^'"`]*\s[^'"`]*\1(?!\w)|value:? (['"`]).*?\2|\S+\.(png|jpe?g|gif|webp|pdf|txt|csv|docx?)\b/gi
const mayPass = /time.?out|timed out|in time|temporar|try again|download|fetch/i
const files = /\b(image|pdf|document|file|audio|video|media|multi-?modal|vision)s?\b/i
const sampling = /temperature|top_[pk]/i
const outOfRange = /range|m(ax|in)imum|between|[<>]|(greater|less) than/i

/** What might answer a refusal of the request `context`, as `recover` wants it. */
export function suspectsOf(error: RunnerError, context: RunnerContext, source: string): (Repair | undefined)[] {
  const { kind, status = 0, param = '' } = error
  // The provider's own words: without Pawl's around them, and without the links, file names and values that they quote.
  const message = error.message.slice(0, 3000).replace(/^The request to \S+ failed| The path was .*/gs, '')
  const words = message.replace(quotations, ' ')
  // llama.cpp answers 500 when a chat template objects. OpenRouter answers 404 when no provider of its has a setting.
  const isRequestWrong = kind === 'invalid_request' || (kind === 'server' && /jinja|template/i.test(words))
  const pointsAtHistory = param
    ? /^(messages|input|contents|url|file|image)/.test(param)
    : /\b(messages|input|contents)[.[]\d/.test(words)
  const pointsElsewhere =
    !pointsAtHistory && (!!param || /temperature|top_[pk]|max_\w*tokens|['"`]include/i.test(words))
  const isAboutReasoning = isRequestWrong && !pointsElsewhere && reasoning.test(words)
  const namesContainer = isRequestWrong && /container/i.test(words)

  const topic = pointsElsewhere && param && !param.startsWith('tools') ? param : `${param} ${words}`
  // What a thread's content caused must not change the requests of other threads.
  const mayBeNamed = ({ isOfThread }: Setting): boolean =>
    isRequestWrong && (isOfThread ?? !(pointsAtHistory || isAboutReasoning))
  let named = settings.filter((setting) => mayBeNamed(setting) && setting.refusal.test(topic))
  // Beside thinking, it is the sampling that a model cannot take. A value that is out of range is the app's to mend.
  if (sampling.test(topic)) {
    const isOutOfRange = outOfRange.test(words) && !/thinking/i.test(words)
    named = named.filter(({ name }) => sampling.test(name) && !isOutOfRange)
  }
  const said = named[0] && !param ? JSON.stringify(context.items.map((item) => 'content' in item && item.content)) : ''
  const isEcho = named.some(({ refusal }) => said.includes(refusal.exec(topic)![0]))
  // A setting that is refused beside a file, or in words that the thread itself has, may be fine in other threads.
  if (isEcho || files.test(words)) named = named.map((setting) => ({ ...setting, isOfThread: true }))
  const isAboutContent = isRequestWrong && status !== 404 && status !== 405 && (!pointsElsewhere || isEcho)
  const isVague = isAboutContent && !isAboutReasoning && !named[0]

  const repairs: Repair[] = []
  const earlierReasoning = canOmit('reasoning', context, source) ? ['reasoning'] : []
  if (isAboutReasoning && earlierReasoning[0]) repairs.push(earlierReasoning)
  if (isAboutReasoning && thinking.refusal.test(words) && thinking.weaken(context))
    repairs.push([...earlierReasoning, thinking])
  // Proxies refuse the provider's own deferred tools in all manner of words.
  for (const setting of isVague ? [deferredTools] : named) {
    const weaker = setting.weaken({ ...context, emit() {} })
    if (weaker) repairs.push([setting])
    if (weaker && setting.weaken(weaker)) repairs.push([setting, setting])
  }
  // Anthropic has answered a container that is gone with a bare 500.
  if ((namesContainer || status === 500) && canOmit('container', context, source)) repairs.push(['container'])
  if (isAboutContent || status === 413 || speaksOfFiles(error, words)) repairs.push(...fileOmissions(context, error))

  const isDoubtful = mayPass.test(words) || isEcho
  const isCertain = !isDoubtful && (status === 413 || namesContainer || isAboutReasoning || !!named[0])
  return (repairs[0] ? !isCertain : isVague) ? [undefined, ...repairs] : repairs
}

/** A 403, a 404 or a 5xx is about a file only if it says so. A 403 is how Gemini refuses an upload that has expired. */
function speaksOfFiles({ kind, status }: RunnerError, words: string): boolean {
  if (!files.test(words)) return false
  if (kind === 'auth') return status === 403 && !/api.?key|credential|token/i.test(words)
  return (
    /invalid|server|unknown/.test(kind) && /support|invalid|decod|process|load|missing|access|exist|flag/i.test(words)
  )
}

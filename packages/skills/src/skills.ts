import { tool, type AgentPlugin, type Item, type State, type Tool } from 'pawl'
import * as v from 'valibot'
import { readSkills, segmentsOf, type Skill } from './catalog.ts'

const loaderName = 'load_skill'

/** The key of the state that lists a thread's loaded skills, latest last. */
const loadedKey = 'pawl.skills'

/** A summary is made after `dynamicParams`, so `compaction()` asks this function of the tool for what it must keep. */
const restoreKey = /* @__PURE__ */ Symbol.for('pawl.restore')

/** A skill that the model has loaded. */
interface Loaded {
  name: string
  /** The call whose result holds its text. */
  toolCallId: string
}

/** How much of the skills that a summary has replaced is shown again. A long thread may have loaded hundreds. */
const maxRestoredChars = 50_000
const maxFilesListed = 100

/**
 * Gives an agent skills in the Agent Skills format, from an object of paths and texts. The prompt has only their names
 * and descriptions, and the model reads the rest with `load_skill`. Scripts are never run.
 */
export function skills(files: Readonly<Record<string, string>>): AgentPlugin {
  const byName = readSkills(files)
  const loader = loaderTool(byName)
  const listing = [
    `When a task fits one of these skills, call ${loaderName} with its name first, and follow what it says.`,
    ...[...byName.values()].map(({ name, description }) => `- ${name}: ${description}`),
  ].join('\n')
  const reminders = new Map<string, Item>(
    [...byName].map(([name, skill]) => [
      name,
      { type: 'message', role: 'system', content: `You have loaded the skill "${name}":\n\n${textOf(skill)}` },
    ]),
  )

  /** The messages for the latest of the loaded skills whose text `shown` lacks. A summary leaves them in place. */
  function restore(shown: readonly Item[], state: State): Item[] {
    const isLost = ({ toolCallId }: Loaded): boolean =>
      !shown.some((item) => item.type === 'tool_result' && item.toolCallId === toolCallId)
    let size = 0
    const latest = loadedIn(state)
      .filter(isLost)
      .flatMap(({ name }) => byName.get(name) ?? [])
      .reverse()
      .filter(({ body }, at) => (size += body.length) <= maxRestoredChars || at === 0)
    return latest.reverse().map(({ name }) => reminders.get(name)!)
  }
  Object.assign(loader.function, { [restoreKey]: restore })

  return {
    name: 'skills',
    extendInstructions: () => listing,
    extendTools: () => [loader],
    // Last, so that it sees what any other hook has cut from the history.
    innermost: true,
    dynamicParams({ history, state }) {
      const restored = restore(history, state)
      return restored.length > 0 ? { history: [...restored, ...history] } : undefined
    },
  }
}

function loaderTool(byName: ReadonlyMap<string, Skill>): Tool {
  return tool({
    name: loaderName,
    description: "Read a skill's instructions, or one of its files.",
    parameters: v.object({
      name: v.pipe(v.string(), v.description("The skill's name.")),
      file: v.nullish(v.pipe(v.string(), v.description('A path within the skill. Leave it out for the instructions.'))),
    }),
    readOnly: true,
    execute({ name, file }, { setState, toolCallId }) {
      const skill = byName.get(name)
      if (!skill) throw new Error('No skill has that name. Use one from your instructions.')
      const path = segmentsOf(file ?? '').join('/')
      if (path !== '' && path.toLowerCase() !== 'skill.md') return fileOf(skill, path)
      setState((state: State) => ({
        [loadedKey]: [...loadedIn(state).filter((each) => each.name !== name), { name, toolCallId }],
      }))
      return textOf(skill)
    },
  })
}

function loadedIn(state: State): Loaded[] {
  return (state[loadedKey] as Loaded[] | undefined) ?? []
}

function textOf(skill: Skill): string {
  if (skill.files.size === 0) return skill.body
  return `${skill.body}\n\nFiles that ${loaderName} can read, but not run: ${listFiles(skill)}`
}

function fileOf(skill: Skill, path: string): string {
  const text = skill.files.get(path)
  if (text === undefined) throw new Error(`The skill has no such file. Its files: ${listFiles(skill) || 'none'}.`)
  if (text.includes('\0')) throw new Error('That file is not text, so it cannot be read.')
  return text
}

function listFiles({ files }: Skill): string {
  const more = files.size > maxFilesListed ? ` and ${files.size - maxFilesListed} more` : ''
  return [...files.keys()].slice(0, maxFilesListed).join(', ') + more
}

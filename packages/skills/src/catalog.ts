import { ConfigError } from 'pawl'
import { parseSkillFile, type SkillFile } from './skill-file.ts'

/** A skill, with the other files of its folder by their paths within it. */
export interface Skill extends SkillFile {
  path: string
  files: Map<string, string>
}

/** The skills among `files`, by name. They are sorted, so that the prompt is the same however a folder was listed. */
export function readSkills(files: Readonly<Record<string, string>>): Map<string, Skill> {
  const entries = Object.entries(Object(files)).sort(([one], [other]) => (one < other ? -1 : 1))
  const byFolder = new Map<string, Skill>()
  const byName = new Map<string, Skill>()
  const others: { segments: string[]; text: string }[] = []

  for (const [path, text] of entries) {
    if (typeof text !== 'string') {
      throw new ConfigError(`skills(): the file "${path}" must be given as a string. Read it as UTF-8 text.`)
    }
    const segments = segmentsOf(path)
    if (segments.at(-1)?.toLowerCase() !== 'skill.md') {
      others.push({ segments, text })
      continue
    }
    const skill = { ...parseSkillFile(path, text), path, files: new Map() }
    checkName(skill, segments.at(-2), byName.get(skill.name))
    byName.set(skill.name, skill)
    byFolder.set(segments.slice(0, -1).join('/'), skill)
  }
  if (byName.size === 0) {
    throw new ConfigError('skills() found no SKILL.md. Give it paths and texts, as in { "refunds/SKILL.md": text }.')
  }

  // Skills may be nested, and a file belongs to the nearest one above it.
  for (const { segments, text } of others) {
    const skillAt = (depth: number): Skill | undefined => byFolder.get(segments.slice(0, depth).join('/'))
    const depth = segments.findLastIndex((_segment, at) => skillAt(at))
    const within = segments.slice(depth)
    // A folder that is read whole may hold `.env` or `.git`.
    if (depth >= 0 && !within.some((segment) => segment.startsWith('.')))
      skillAt(depth)?.files.set(within.join('/'), text)
  }
  return byName
}

/** The folders and the file name of a path, as Windows, a bundler or a model may write it. */
export function segmentsOf(path: string): string[] {
  const segments = path.normalize().split(/[\\/]/)
  return segments.filter((segment) => segment !== '' && segment !== '.')
}

function checkName({ name, path }: Skill, folder: string | undefined, namesake: Skill | undefined): void {
  if (folder !== undefined && folder !== name.normalize()) {
    throw new ConfigError(`The skill file "${path}": "name" is "${name}", but must be its folder's name, "${folder}".`)
  }
  if (namesake) {
    throw new ConfigError(`The skill files "${namesake.path}" and "${path}" have one "name", "${name}". Rename one.`)
  }
}

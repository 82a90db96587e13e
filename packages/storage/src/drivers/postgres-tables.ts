import { tablesOf, type Lacks, type Part } from '../driver.ts'
import { createWordsTable } from '../live/words.ts'
import { createNotesTable } from '../notes.ts'
import { fixedSql, type Sql } from '../sql.ts'
import { createTable } from '../table.ts'
import { createIndexTables, markForReindex } from '../thread-index/tables.ts'

/** A table that is missing, cannot be fully used, or is open to the public. */
interface Problem {
  part: Part
  role: string
  schema: string | null
  missing: boolean
  usable: boolean
  /** Whether this role can create the table or close it. */
  mendable: boolean
}

/**
 * The roles in which a database's HTTP API serves anybody who has its public key: those of Supabase, Neon and
 * PostgREST. Supabase's `service_role`, whose key is secret, bypasses row security and is not among them.
 */
const apiRoles = `SELECT oid FROM pg_roles WHERE rolname <> current_user AND NOT rolbypassrls AND (
  rolname IN ('anon', 'anonymous', 'authenticated', 'authenticator', 'web_anon')
  OR oid IN (SELECT roleid FROM pg_auth_members WHERE member = to_regrole('authenticator')))`

/** Pawl's tables and functions that this role owns, once for each role or PUBLIC (0) that has a right it should lack. */
function openings(): string {
  const tables = Object.values(tablesOf).flatMap((names) => names.map((name) => `to_regclass('${name}')`))
  // Format 2 made `pawl_write_row`, which its processes still call while a deploy is under way.
  return `SELECT DISTINCT object, grantee FROM (
      SELECT 'TABLE ' || oid::regclass, relowner, relacl FROM pg_class WHERE oid IN (${tables.join(', ')})
      UNION ALL SELECT 'FUNCTION ' || oid::regprocedure, proowner, coalesce(proacl, acldefault('f', proowner))
      FROM pg_proc WHERE oid IN (to_regproc('pawl_copy_labels'), to_regproc('pawl_write_row'))
    ) AS objects (object, owner, rights), aclexplode(rights)
    WHERE pg_has_role(owner, 'USAGE') AND grantor = owner AND grantee <> owner AND (grantee = 0 OR grantee IN (${apiRoles}))`
}

/** The rights that a part needs on its tables. */
function rightsOf(part: Part): string[] {
  return part === 'entries' ? ['SELECT', 'INSERT', 'DELETE'] : ['SELECT', 'INSERT', 'UPDATE', 'DELETE']
}

/** The statement that lets `role` use a part. */
export function grantFor(part: Part, role: string): string {
  return `GRANT ${rightsOf(part).join(', ')} ON ${tablesOf[part].join(', ')} TO ${role}`
}

/** `Driver.setUp`. It takes one query, unless there is something to create or to close. */
export async function setUpPostgres(
  query: (statement: Sql) => Promise<unknown[]>,
  parts: Part[],
  schema: string | undefined,
): Promise<Lacks> {
  const findProblems = (): Promise<Problem[]> => query(fixedSql(selectProblems(parts, schema))) as Promise<Problem[]>
  let problems = await findProblems()
  if (problems.some(({ mendable }) => mendable)) {
    await query(fixedSql(createAndClose(parts, schema)))
    problems = await findProblems()
  }
  const lacks = problems.filter(({ usable }) => !usable)
  return Object.fromEntries(lacks.map((lack) => [lack.part, { isMissing: lack.missing, message: remedyFor(lack) }]))
}

function remedyFor({ part, role, schema }: Problem): string {
  return (
    `The role ${role} may not create ${tablesOf[part].join(' and ')}. Run "GRANT CREATE ON SCHEMA ${schema ?? 'public'} ` +
    `TO ${role}". Or use the store once as a role that may, and then run "${grantFor(part, role)}".` +
    (part === 'index' ? ' To do without the index, open the store with { index: false }.' : '')
  )
}

function selectProblems(parts: Part[], schema: string | undefined): string {
  const tables = parts.flatMap((part) =>
    tablesOf[part].map((table) => {
      const rights = rightsOf(part).map((right) => `has_table_privilege(to_regclass('${table}'), '${right}')`)
      return `('${part}', to_regclass('${table}') IS NULL, coalesce(${rights.join(' AND ')}, false))`
    }),
  )
  const home = schema ? `'${schema}'::text` : 'quote_ident(current_schema())'
  return `SELECT part, quote_ident(current_user) AS role, schema, missing, usable, now()::text,
      writable AND (exposed OR missing AND creatable) AS mendable
    FROM (VALUES ${tables.join(', ')}) AS tables (part, missing, usable), (SELECT
      ${home} AS schema,
      current_setting('transaction_read_only') = 'off' AS writable,
      coalesce(has_schema_privilege(to_regnamespace(${home}), 'CREATE'), true) AS creatable,
      EXISTS (${openings()}) AS exposed) AS facts
    WHERE exposed OR NOT usable`
}

/** One transaction, so that no table is ever open. The lock makes processes that start together take turns. */
function createAndClose(parts: Part[], schema: string | undefined): string {
  const creations = parts.map((part) => unlessThere(`to_regclass('${tablesOf[part][0]}')`, createPart(part)))
  return `DO $$ DECLARE opening record; heirs text; BEGIN
    SET LOCAL client_min_messages = error;
    PERFORM pg_advisory_xact_lock(hashtextextended('pawl set-up', 0));
    ${schema ? unlessThere(`to_regnamespace('${schema}')`, [`CREATE SCHEMA ${schema}`]) : ''}
    ${creations.join('\n')}
    ${close()}
  END $$`
}

// IF NOT EXISTS alone needs the right to create even when the table is there, and still fails the loser of a race.
function unlessThere(lookup: string, statements: string[]): string {
  return `BEGIN IF ${lookup} IS NULL THEN ${statements.join('; ')}; END IF;
    EXCEPTION WHEN insufficient_privilege OR invalid_schema_name OR undefined_table
      OR unique_violation OR duplicate_schema OR duplicate_table OR duplicate_object THEN NULL; END;`
}

/** An app's own role may have had its rights only as one of PUBLIC. Such roles are given them by name. */
function close(): string {
  return `SELECT string_agg(quote_ident(rolname), ', ') INTO heirs FROM pg_roles
      WHERE rolcanlogin AND NOT rolsuper AND oid NOT IN (${apiRoles})
        AND has_table_privilege(oid, to_regclass('pawl_entries'), 'INSERT');
    FOR opening IN ${openings()} LOOP
      EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', opening.object,
        CASE opening.grantee WHEN 0 THEN 'PUBLIC' ELSE opening.grantee::regrole::text END);
      CONTINUE WHEN opening.grantee <> 0 OR heirs IS NULL OR opening.object LIKE '%copy_labels()';
      EXECUTE format('GRANT %s ON %s TO %s',
        CASE WHEN opening.object LIKE 'TABLE%' THEN 'SELECT, INSERT, UPDATE, DELETE' ELSE 'EXECUTE' END,
        opening.object, heirs);
    END LOOP;`
}

function createPart(part: Part): string[] {
  if (part !== 'index') return [{ entries: createTable, notes: createNotesTable, words: createWordsTable }[part]]
  return [
    ...createIndexTables(''),
    markForReindex,
    // A trigger runs its function whether or not the writer may execute it, so nobody needs a right on this one.
    `CREATE OR REPLACE FUNCTION pawl_copy_labels() RETURNS trigger LANGUAGE plpgsql AS $body$ BEGIN
      DELETE FROM pawl_labels WHERE thread = new.thread;
      INSERT INTO pawl_labels (thread, label, pending_at)
        SELECT new.thread, value, new.pending_at FROM json_array_elements_text(new.label_keys::json);
      RETURN NULL;
    END $body$`,
    'CREATE TRIGGER pawl_threads_added AFTER INSERT ON pawl_threads FOR EACH ROW EXECUTE FUNCTION pawl_copy_labels()',
    `CREATE TRIGGER pawl_threads_changed AFTER UPDATE ON pawl_threads FOR EACH ROW
      WHEN (old.label_keys IS DISTINCT FROM new.label_keys OR old.pending_at IS DISTINCT FROM new.pending_at)
      EXECUTE FUNCTION pawl_copy_labels()`,
  ]
}

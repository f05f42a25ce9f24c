DO $larder$
DECLARE
  table_name  text   := {{table}};
  cache_name  text   := {{cache}};
  key_columns text[] := {{key}};
  outbox_name text   := {{outbox}};

  -- Text in a SQL_ASCII database has no known encoding, and drivers get its bytes as they are.
  charset text := CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END;
  root oid := to_regclass(table_name);
  members oid[];
  runner regrole := (SELECT relowner FROM pg_class WHERE oid = root);
  outbox_schema regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = to_regclass(outbox_name));
  stranger regrole;
  fields text[]; parts text[]; filters text[];
  field text; part text; base_type oid; stem text; func text; head text; tail text;
  from_old text; from_new text; from_row text;
  member record; col record; wanted record;
BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('larder triggers'));

  IF root IS NULL THEN
    RAISE 'larder: table % does not exist', table_name;
  ELSIF to_regclass(outbox_name) IS NULL THEN
    RAISE 'larder: outbox table % does not exist; install it first', outbox_name;
  ELSIF to_regclass(outbox_name) = root THEN
    RAISE 'larder: table % is the outbox itself', table_name;
  END IF;
  -- The triggers run as the table's owner, who can make them run any code, and so must gain nothing by it.
  IF NOT has_schema_privilege(runner, outbox_schema, 'USAGE') THEN
    EXECUTE format('GRANT USAGE ON SCHEMA %s TO %s', outbox_schema, runner);
  END IF;
  IF NOT has_table_privilege(runner, outbox_name, 'INSERT') AND has_table_privilege(outbox_name, 'INSERT WITH GRANT OPTION') THEN
    EXECUTE format('GRANT INSERT ON %s TO %s', outbox_name, runner);
  END IF;
  IF NOT (has_schema_privilege(runner, outbox_schema, 'USAGE') AND has_table_privilege(runner, outbox_name, 'INSERT')) THEN
    RAISE 'larder: the triggers would run as role %, which may not insert into %', runner, outbox_name;
  END IF;
  -- Writers have search paths of their own.
  table_name := (pg_identify_object('pg_class'::regclass, root, 0)).identity;
  outbox_name := (pg_identify_object('pg_class'::regclass, to_regclass(outbox_name), 0)).identity;

  -- A statement fires the triggers of the table that it names, so each partition or child needs its own.
  WITH RECURSIVE tree(id) AS (SELECT root UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id)
  SELECT array_agg(id) INTO members FROM tree;
  FOR member IN SELECT * FROM pg_class WHERE oid = ANY (members) AND relkind NOT IN ('r', 'p') LOOP
    RAISE 'larder: % is a %, whose rows can change without firing a trigger; name the tables that hold the rows',
      member.oid::regclass, (pg_identify_object('pg_class'::regclass, member.oid, 0)).type;
  END LOOP;
  FOR member IN SELECT * FROM pg_inherits WHERE inhrelid = ANY (members) AND inhparent <> ALL (members) LOOP
    RAISE 'larder: writes through % would change its partition or child % unseen; name the topmost table',
      member.inhparent::regclass, member.inhrelid::regclass;
  END LOOP;

  FOR i IN 1 .. cardinality(key_columns) LOOP
    SELECT atttypid INTO base_type FROM pg_attribute
    WHERE attrelid = root AND attname = key_columns[i] AND attnum > 0 AND NOT attisdropped;
    IF NOT FOUND THEN
      RAISE 'larder: table % has no column %', table_name, quote_ident(key_columns[i]);
    END IF;
    LOOP
      SELECT * INTO col FROM pg_type WHERE oid = base_type;
      EXIT WHEN col.typtype <> 'd';
      base_type := col.typbasetype;
    END LOOP;

    -- concat gives the text that a driver receives.
    field := 'k' || i;
    part := CASE
      WHEN base_type = 'bool'::regtype THEN '%1$s::text'
      -- A char(n) is read with its padding, and also found without it.
      WHEN base_type = 'bpchar'::regtype THEN 'unnest(ARRAY[concat(%1$s), %1$s::text])'
      WHEN base_type = ANY ('{int2,int4,int8,text,varchar,name,uuid}'::regtype[])
        OR col.typtype = 'e' OR col.typname = 'citext' THEN 'concat(%1$s)'
    END;
    IF part IS NULL THEN
      RAISE 'larder: key column % of % has type %, whose text may differ from a Go key''s; use an integer, text, uuid, boolean or enum column, which may be a generated one',
        quote_ident(key_columns[i]), table_name, format_type(base_type, NULL);
    END IF;
    fields := fields || format('%I AS %s', key_columns[i], field);
    -- As bytes, keys that a collation holds equal stay distinct.
    parts := parts || format('convert_to(%s, %L)', format(part, field), charset);
    filters := filters || (field || ' IS NOT NULL');
  END LOOP;

  -- With its longest suffix, the name has at most 61 bytes.
  stem := format('larder_%s_%s', left(translate(lower(cache_name COLLATE "C"), '-./', '___'), 20),
    left(encode(sha256(convert_to((ARRAY[outbox_name, table_name, cache_name] || key_columns)::text, charset)), 'hex'), 24));
  func := format('%s.%I()', (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = root), stem);

  head := format('INSERT INTO %s (cache, kind, parts) SELECT %L, ''key'', parts FROM (SELECT DISTINCT ARRAY[%s] AS parts FROM',
    outbox_name, cache_name, array_to_string(parts, ', '));
  tail := format('r WHERE %s) changed', array_to_string(filters, ' AND '));
  from_old := format('SELECT r.%s FROM larder_old r', array_to_string(fields, ', r.'));
  from_new := format('SELECT r.%s FROM larder_new r', array_to_string(fields, ', r.'));
  from_row := format('SELECT OLD.%s UNION ALL SELECT NEW.%s', array_to_string(fields, ', OLD.'), array_to_string(fields, ', NEW.'));

  -- SECURITY DEFINER spares writers any rights on the outbox. JIT is off because a plan made
  -- for a million rows is kept, and would be compiled again for every single row after it.
  EXECUTE format('CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET jit = off AS %L', func, format($body$
    BEGIN
      IF TG_LEVEL = 'ROW' THEN %1$s (%3$s) %2$s;
      ELSIF TG_OP = 'INSERT' THEN %1$s (%5$s) %2$s;
      ELSIF TG_OP = 'UPDATE' THEN %1$s (%4$s UNION ALL %5$s) %2$s;
      ELSIF TG_OP = 'DELETE' THEN %1$s (%4$s) %2$s;
      ELSE INSERT INTO %6$s (cache, kind, parts) VALUES (%7$L, 'clear', '{}');
      END IF;
      RETURN NULL;
    END $body$, head, tail, from_row, from_old, from_new, outbox_name, cache_name));
  EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', func);
  EXECUTE format('ALTER FUNCTION %s OWNER TO %s', func, runner);
  -- Someone else may have made a function of this name first, and kept the right to use it.
  FOR stranger IN SELECT DISTINCT a.grantee FROM pg_proc, aclexplode(proacl) a WHERE oid = func::regprocedure AND a.grantee <> runner LOOP
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s CASCADE', func, stranger);
  END LOOP;

  -- Parents come first, since their row trigger is copied to their partitions.
  FOR member IN SELECT oid::regclass AS id, relkind FROM pg_class WHERE oid = ANY (members)
    ORDER BY (SELECT count(*) FROM pg_partition_ancestors(oid)), oid
  LOOP
    -- The row trigger fires only where the statement triggers cannot: in partitions made later,
    -- which inherit it, and under session_replication_role = replica, as in logical replication.
    FOR wanted IN SELECT stem || suffix AS name, * FROM (VALUES
      ('_insert', 'INSERT', 'REFERENCING NEW TABLE larder_new', 'O'),
      ('_update', 'UPDATE', 'REFERENCING OLD TABLE larder_old NEW TABLE larder_new', 'O'),
      ('_delete', 'DELETE', 'REFERENCING OLD TABLE larder_old', 'O'),
      ('_truncate', 'TRUNCATE', '', 'A'),
      ('_row', 'INSERT OR UPDATE OR DELETE', 'FOR EACH ROW', CASE member.relkind WHEN 'p' THEN 'A' ELSE 'R' END)
    ) v(suffix, events, clause, enabled) LOOP
      -- Both statements wait for the table's writers, so an install with nothing to change runs neither.
      IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member.id AND tgname = wanted.name) THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER %I AFTER %s ON %s %s EXECUTE FUNCTION %s',
          wanted.name, wanted.events, member.id, wanted.clause, func);
      END IF;
      IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member.id AND tgname = wanted.name AND tgenabled::text = wanted.enabled) THEN
        EXECUTE format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I',
          member.id, CASE wanted.enabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, wanted.name);
      END IF;
    END LOOP;
  END LOOP;
END
$larder$;

-- Runs what our Python has left under a ticket, as the caller. All its queries have one snapshot,
-- and meet a table's rows in one order.
CREATE FUNCTION keras._in_one_snapshot(ticket text) RETURNS void
LANGUAGE plpython3u STABLE
SET enable_seqscan = on SET enable_indexonlyscan = off SET synchronize_seqscans = off AS $$
import pgkeras_shim
from pgkeras.db.privileged import redeem
redeem(ticket)
$$;

-- A committed row never changes in its place, so its place and its transaction name its content.
CREATE FUNCTION keras._row_version(tid, xid) RETURNS bigint
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'hashtidextended';

-- As rows are shown now, whereas pg_enum has the labels of the snapshot.
CREATE FUNCTION keras._enum_label(oid) RETURNS cstring
LANGUAGE internal STABLE STRICT AS 'enum_out';

CREATE FUNCTION keras._item_type(type oid) RETURNS oid LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN typcategory = 'A' THEN keras._base_type(typelem) ELSE oid END
        FROM pg_type WHERE oid = keras._base_type(type));

-- Whether what we read from a value of this type depends on nothing that _table_facts leaves out.
CREATE FUNCTION keras._is_plain_type(type oid) RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT CASE
        WHEN t.typtype = 'e' THEN NOT EXISTS (SELECT FROM pg_cast WHERE castsource IN (t.oid, t.typarray))
        WHEN t.typnamespace <> 'pg_catalog'::regnamespace
            THEN t.typtype = 'b' AND t.typname IN ('vector', 'halfvec', 'sparsevec', 'citext')
        WHEN t.typname = 'timestamptz' THEN t.oid = keras._base_type(type)
        ELSE t.typname = ANY ('{bool, int2, int4, int8, float4, float8, numeric, money, text, varchar,
            bpchar, name, char, uuid, bytea, date, time, timetz, timestamp, interval}') END
    FROM pg_type t WHERE t.oid = keras._item_type(type));

-- All beside its rows' versions that decides what a read of these columns gives, or else why that
-- cannot be told.
CREATE FUNCTION keras._table_facts(relation oid, wanted text[], OUT obstacle text, OUT facts text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tree constant oid[] := relation || ARRAY(SELECT relid::oid FROM pg_partition_tree(relation));
BEGIN
    obstacle := CASE
        WHEN relation < 16384 OR EXISTS (SELECT FROM unnest(tree) member
            LEFT JOIN pg_class c ON c.oid = member LEFT JOIN pg_am am ON am.oid = c.relam
            WHERE (c.relpersistence <> 't'
                AND (c.relkind = 'p' OR am.amname = 'heap' AND NOT c.relhassubclass)) IS NOT TRUE)
            THEN 'it is a view, or a temporary, foreign or inherited table'
        WHEN NOT has_table_privilege(relation, 'SELECT')
            THEN 'the caller may read only some of its columns'
        WHEN row_security_active(relation) THEN 'row security applies to the caller'
        WHEN EXISTS (SELECT FROM pg_locks l WHERE pid = pg_backend_pid() AND l.relation = ANY (tree)
            AND mode NOT IN ('AccessShareLock', 'RowShareLock'))
            THEN 'this transaction has changed or locked it'
        ELSE (WITH used AS MATERIALIZED (SELECT * FROM pg_attribute
                WHERE attrelid = relation AND attname = ANY (wanted::name[]))
            SELECT format('column %I is virtual, or has changed or an unusual type', attname)
            FROM used WHERE attgenerated = 'v'
                OR atttypid IN (SELECT type FROM (SELECT DISTINCT atttypid FROM used OFFSET 0) t(type)
                    WHERE NOT keras._is_plain_type(type))
                OR attname <> (pg_identify_object_as_address(
                    'pg_class'::regclass, relation, attnum)).object_names[3]
            LIMIT 1) END;
    IF obstacle IS NULL THEN
        facts := ROW(
            ARRAY(SELECT (oid, pg_relation_filenode(oid), relpartbound) FROM pg_class
                  WHERE oid = ANY (tree) ORDER BY oid),
            ARRAY(SELECT (attnum, attname, atttypid, atttypmod) FROM pg_attribute
                  WHERE attrelid = relation ORDER BY attnum),
            ARRAY(SELECT (oid, textin(keras._enum_label(oid))) FROM pg_enum WHERE enumtypid IN (
                      SELECT keras._item_type(type) FROM (SELECT DISTINCT atttypid FROM pg_attribute
                          WHERE attrelid = relation AND atttypid >= 16384) t(type))
                  ORDER BY oid),
            current_setting('lc_monetary'), current_setting('intervalstyle'),
            current_setting('bytea_output'))::text;
    END IF;
END $$;

-- How the caller stands to a cached table, which that role has loaded or pinned.
CREATE FUNCTION keras._cached_table(database oid, relation oid, role oid,
    OUT database_name text, OUT source text, OUT is_gone boolean, OUT may_see boolean,
    OUT may_drop boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT d.datname::text, CASE WHEN is_here THEN relation::regclass::text END,
        d.oid IS NULL OR is_here AND pg_table_is_visible(relation) IS NULL,
        keras._is_superuser() OR is_here AND has_table_privilege(relation, 'SELECT')
            AND NOT row_security_active(relation),
        keras._is_superuser() OR is_here AND EXISTS (SELECT FROM pg_roles r
            WHERE r.oid IN (role, (SELECT relowner FROM pg_class WHERE oid = relation))
                AND pg_has_role(r.oid, 'USAGE'))
    FROM (SELECT database = keras._current_database_id()) here(is_here)
    LEFT JOIN pg_database d ON d.oid = database;
END;

CREATE TYPE keras.cached_rows AS (database text, source text, columns text[], phase text,
    rows bigint, rows_in_memory bigint, rows_on_disk bigint, bytes_in_memory bigint,
    bytes_on_disk bigint, hits bigint, pinned boolean);

CREATE FUNCTION keras.cache_stats() RETURNS SETOF keras.cached_rows
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.cache import cache_stats
return cache_stats()
$$;
COMMENT ON FUNCTION keras.cache_stats IS
'What the cache holds of the tables that the caller may read. phase is loading, partial or ready.';

CREATE FUNCTION keras.cache_load(source text, target text = NULL, features text[] = NULL,
    exclude text[] = NULL, pin boolean = false)
RETURNS SETOF keras.cached_rows LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.cache import cache_load
return cache_load(*args)
$$;
COMMENT ON FUNCTION keras.cache_load IS
'Reads a table into the cache, as training would. A pinned table stays until cache_drop.';

CREATE FUNCTION keras.cache_drop(source text = NULL) RETURNS integer
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.cache import cache_drop
return cache_drop(*args)
$$;
COMMENT ON FUNCTION keras.cache_drop IS
'Frees a cached table, or all that the caller owns or has loaded, and returns their number.';

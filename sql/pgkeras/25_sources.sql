-- What the catalog knows about each column of a table, beyond its type.
CREATE FUNCTION keras._source_columns(relation oid)
RETURNS TABLE (name text, type oid, modifier integer, readable boolean, key text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.attname::text, a.atttypid, a.atttypmod,
        has_column_privilege(relation, a.attnum, 'SELECT'),
        CASE
            WHEN EXISTS (SELECT FROM pg_constraint k
                WHERE k.conrelid = relation AND k.contype = 'p' AND a.attnum = ANY (k.conkey))
                THEN 'primary'
            WHEN a.attidentity <> '' OR EXISTS (SELECT FROM pg_attrdef d
                WHERE d.adrelid = relation AND d.adnum = a.attnum
                    AND pg_get_expr(d.adbin, relation) LIKE 'nextval(%')
                THEN 'serial'
            WHEN EXISTS (SELECT FROM pg_index i
                WHERE i.indrelid = relation AND i.indisunique AND i.indnkeyatts = 1
                    AND i.indkey[0] = a.attnum AND i.indpred IS NULL)
                THEN 'unique'
            WHEN EXISTS (SELECT FROM pg_constraint k
                WHERE k.conrelid = relation AND k.contype = 'f' AND k.conkey = ARRAY[a.attnum])
                THEN 'foreign'
        END
    FROM pg_attribute a
    WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum;
END;

-- Whether ranges of a table's pages can be read apart, and hold no values of unknown size.
CREATE FUNCTION keras._reads_by_pages(relation oid, with_texts boolean) RETURNS boolean
LANGUAGE sql STABLE
RETURN has_table_privilege(relation, 'SELECT')
    AND EXISTS (SELECT FROM pg_class c JOIN pg_am am ON am.oid = c.relam
        WHERE c.oid = relation AND am.amname = 'heap' AND NOT c.relhassubclass
            AND NOT c.relrowsecurity AND pg_relation_size(relation) > 1e6
            AND NOT (with_texts AND c.reltoastrelid <> 0 AND pg_relation_size(c.reltoastrelid) > 0));

-- Into how many shares to divide a table for parallel workers, which cannot read a temporary one.
CREATE FUNCTION keras._shares(relation oid) RETURNS integer LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN relpersistence = 't' OR pg_relation_size(oid) < 32e6 THEN 1
            ELSE least(64, pg_relation_size(oid) / 4e6) END
        FROM pg_class WHERE oid = relation);

-- Runs a share's query as the caller. Written out, its LATERAL would keep it from any worker.
CREATE FUNCTION keras._rows_of(query text, ticket text) RETURNS SETOF record
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1e8 ROWS 10 AS $$
BEGIN
    RETURN QUERY EXECUTE query USING ticket;
END $$;

-- A share is every so many ranges, so that shares need not agree on the size of a growing table.
CREATE FUNCTION keras._page_ranges(relation oid, pages integer, share integer, shares integer)
RETURNS TABLE (start tid, stop tid) LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
BEGIN ATOMIC
    SELECT format('(%s,0)', page)::tid, format('(%s,0)', page + pages)::tid
    FROM generate_series(share * pages,
        pg_relation_size(relation) / current_setting('block_size')::integer, shares * pages) page;
END;

CREATE FUNCTION keras._enum_values(type oid) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT enumlabel::text FROM pg_enum
             WHERE enumtypid = keras._base_type(type) ORDER BY enumsortorder);

-- The type of a stored target, if it still exists. A domain would run its owner's checks.
CREATE FUNCTION keras._label_type(portable text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN coalesce(
    (SELECT format('%s.%I', t.typnamespace::regnamespace, t.typname) FROM pg_type t
     WHERE format_type(t.oid, NULL) = portable AND t.typtype IN ('b', 'e')
        AND has_schema_privilege(t.typnamespace, 'USAGE')),
    'pg_catalog.text');

-- Text as the number that a column of that form gives, whatever the connection's time zone.
CREATE FUNCTION keras._as_number(value text, form text) RETURNS double precision
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
BEGIN
    CASE form
        WHEN 'boolean' THEN RETURN value::boolean::integer;
        WHEN 'money' THEN RETURN value::money::numeric;
        WHEN 'moment' THEN RETURN date_part('epoch', value::timestamptz);
        WHEN 'time' THEN RETURN date_part('epoch', value::timetz);
        WHEN 'interval' THEN RETURN date_part('epoch', value::interval);
        ELSE RETURN value::double precision;
    END CASE;
END $$;

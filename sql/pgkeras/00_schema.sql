\echo Use "CREATE EXTENSION pgkeras CASCADE" to load this file. \quit

DO $$
BEGIN
    IF NOT (SELECT r.rolsuper FROM pg_catalog.pg_namespace n
            JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
            WHERE n.nspname OPERATOR(pg_catalog.=) 'keras') THEN
        RAISE 'schema "keras" exists and belongs to a role that is no superuser'
            USING ERRCODE = '42501', HINT = 'Its owner could replace our functions. Rename it.';
    END IF;
END $$;

GRANT USAGE ON SCHEMA keras TO PUBLIC;

-- Nobody can use this schema, so GRANT ... ON ALL FUNCTIONS IN SCHEMA keras cannot open it.
CREATE SCHEMA keras_private;

SET LOCAL search_path = pg_catalog, pg_temp;

-- Bodies written as RETURN or BEGIN ATOMIC are bound now, so no later search_path affects them.

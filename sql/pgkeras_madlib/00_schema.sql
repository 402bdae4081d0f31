\echo Use "CREATE EXTENSION pgkeras_madlib SCHEMA madlib CASCADE" to load this file. \quit

-- The target schema may hold anyone's objects, so our own names must not be looked up there.
SET LOCAL search_path = pg_catalog, pg_temp;

-- A schema made for this extension is opened to all, since each function checks its caller.
-- Any other keeps its grants, and keras.grant_access() opens it role by role.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
        AND refobjid = '@extschema@'::regnamespace AND classid <> 'pg_extension'::regclass) THEN
        GRANT USAGE ON SCHEMA @extschema@ TO PUBLIC;
    END IF;
END $$;

CREATE FUNCTION @extschema@.version() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT format('pgkeras version: %s, interface: Apache MADlib 2.1.0', extversion)
        FROM pg_extension WHERE extname = 'pgkeras_madlib');
COMMENT ON FUNCTION @extschema@.version() IS 'The version of pgkeras, which summaries record.';

-- The working functions have no SET search_path: their tables and expressions are the caller's,
-- and resolve on the caller's path. 80_settings.sql gives them the settings that they share.

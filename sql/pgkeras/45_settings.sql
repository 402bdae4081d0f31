CREATE TABLE keras_private.settings (name text PRIMARY KEY, value text NOT NULL);
SELECT pg_extension_config_dump('keras_private.settings', '');

CREATE VIEW keras.settings AS
SELECT name, coalesce(s.value, choices[1]) AS value, choices
FROM (VALUES ('backend', '{tensorflow, jax}'::text[])) known(name, choices)
LEFT JOIN keras_private.settings s USING (name);
COMMENT ON VIEW keras.settings IS 'What keras.configure has set for this database, or the default.';
GRANT SELECT ON keras.settings TO PUBLIC;

CREATE FUNCTION keras._backend() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT value FROM keras.settings WHERE name = 'backend');

CREATE FUNCTION keras.configure(name text, value text) RETURNS void
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.settings import configure
configure(*args)
$$;
COMMENT ON FUNCTION keras.configure IS
'Changes a row of keras.settings. NULL restores its default. For superusers.';

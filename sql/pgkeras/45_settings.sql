-- Those of one database. The engine's limits hold for the whole server, and lie in a file.
CREATE TABLE keras_private.settings (name text PRIMARY KEY, value text NOT NULL);
SELECT pg_extension_config_dump('keras_private.settings', '');

CREATE FUNCTION keras._setting(wanted text) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (SELECT value FROM keras_private.settings WHERE name = wanted);

CREATE FUNCTION keras._settings()
RETURNS TABLE (name text, value text, default_value text, scope text, description text)
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.settings import settings
return settings()
$$;

CREATE VIEW keras.settings AS SELECT * FROM keras._settings();
COMMENT ON VIEW keras.settings IS 'The back end and the limits, which keras.configure changes.';
GRANT SELECT ON keras.settings TO PUBLIC;

CREATE FUNCTION keras.configure(name text, value text) RETURNS void
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.settings import configure
configure(*args)
$$;
COMMENT ON FUNCTION keras.configure IS
'Changes a row of keras.settings. NULL restores its default. For superusers.';

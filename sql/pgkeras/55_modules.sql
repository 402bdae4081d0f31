CREATE TABLE keras_private.modules (
    name text PRIMARY KEY,
    source text NOT NULL,
    layers text[] NOT NULL,
    functions text[] NOT NULL
);
SELECT pg_extension_config_dump('keras_private.modules', '');

-- Members of pg_write_all_data could otherwise hand the server code, or a graph.
CREATE FUNCTION keras_private.superusers_only() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT keras._is_superuser() THEN
        RAISE 'only a superuser may write to %', TG_RELID::regclass
            USING ERRCODE = '42501', HINT = 'Use the functions of schema keras.';
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{models, versions, parts, modules, settings}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER superusers_only BEFORE INSERT OR UPDATE ON keras_private.%I
            EXECUTE FUNCTION keras_private.superusers_only()', name);
    END LOOP;
END $$;

CREATE VIEW keras.custom_code WITH (security_barrier) AS
SELECT m.name AS module, item.name, item.kind
FROM keras_private.modules m,
    LATERAL (SELECT unnest(layers), 'layer' UNION ALL SELECT unnest(functions), 'function')
        AS item(name, kind)
WHERE keras._may('predict');
COMMENT ON VIEW keras.custom_code IS 'The installed layers, losses and metrics that users may name.';
GRANT SELECT ON keras.custom_code TO PUBLIC;

CREATE FUNCTION keras.install_module(module text, source text) RETURNS TABLE (name text, kind text)
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.modules import install_module
return install_module(*args)
$$;
COMMENT ON FUNCTION keras.install_module IS
'Stores or replaces a Python module of custom layers, losses and metrics. For superusers.';

CREATE FUNCTION keras.drop_module(module text) RETURNS void
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.modules import drop_module
drop_module(*args)
$$;
COMMENT ON FUNCTION keras.drop_module IS 'Deletes what install_module stored. For superusers.';

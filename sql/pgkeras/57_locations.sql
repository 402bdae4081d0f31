-- A role may use a location if it may execute its marker, a function that allow_location makes.
CREATE TABLE keras_private.locations (
    marker text PRIMARY KEY,
    location text NOT NULL,
    access text NOT NULL,
    profile text NOT NULL
);
SELECT pg_extension_config_dump('keras_private.locations', '');
CREATE TRIGGER superusers_only BEFORE INSERT OR UPDATE ON keras_private.locations
    EXECUTE FUNCTION keras_private.superusers_only();

-- As GRANT takes them, without the owner.
CREATE FUNCTION keras._holders(marker oid) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
             FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
             WHERE oid = marker AND grantee <> proowner ORDER BY 1);

CREATE VIEW keras.locations WITH (security_barrier) AS
SELECT location, access, profile, keras._holders(p.oid) AS roles
FROM keras_private.locations JOIN pg_proc p ON p.proname = marker::name
WHERE p.pronamespace = 'keras_private'::regnamespace AND has_function_privilege(p.oid, 'EXECUTE');
COMMENT ON VIEW keras.locations IS 'Where the caller may read records, or also write them.';
GRANT SELECT ON keras.locations TO PUBLIC;

CREATE FUNCTION keras.allow_location(
    role text, location text, access text = 'read', profile text = 'default')
RETURNS void LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.records.locations import allow_location
allow_location(*args)
$$;
COMMENT ON FUNCTION keras.allow_location IS
'Lets a role ''read'', or also ''write'', below a prefix in S3 or a folder of the server. For superusers.';

CREATE FUNCTION keras.disallow_location(role text, location text)
RETURNS void LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.records.locations import disallow_location
disallow_location(*args)
$$;
COMMENT ON FUNCTION keras.disallow_location IS 'Takes back what allow_location gave. For superusers.';

CREATE TYPE keras.record_set AS (location text, location_type text, rows bigint, width integer,
    channel text, content_type text, channel_json jsonb);

CREATE FUNCTION keras.record_set(
    location text, content_type text = NULL, channel text = 'train', rows bigint = NULL,
    width integer = NULL, manifest boolean = NULL, distribution text = 'ShardedByS3Key',
    file_system_id text = NULL, file_system_type text = NULL, file_system_access_mode text = 'ro',
    directory_path text = NULL)
RETURNS keras.record_set LANGUAGE plpython3u STABLE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.records.record_sets import Channel, record_set
return record_set(*args[:2], *args[3:6], Channel(channel, *args[6:]))
$$;
COMMENT ON FUNCTION keras.record_set IS
'Describes stored records as a channel, for keras.train or for SageMaker. It reads nothing.';

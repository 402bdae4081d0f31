-- A role has a right if it may execute the right's marker.
CREATE FUNCTION keras._may_train() RETURNS boolean LANGUAGE sql IMMUTABLE RETURN true;
CREATE FUNCTION keras._may_predict() RETURNS boolean LANGUAGE sql IMMUTABLE RETURN true;
REVOKE ALL ON FUNCTION keras._may_train(), keras._may_predict() FROM PUBLIC;

CREATE FUNCTION keras._may(access text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN has_function_privilege('keras._may_train()'::regprocedure, 'EXECUTE')
    OR access = 'predict'
        AND has_function_privilege('keras._may_predict()'::regprocedure, 'EXECUTE');

CREATE FUNCTION keras._caller(access text, OUT name text, OUT allowed boolean, OUT version text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT current_user::text, keras._may(access), extversion
    FROM pg_extension WHERE extname = 'pgkeras';
END;

CREATE FUNCTION keras._is_superuser() RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT rolsuper FROM pg_roles WHERE rolname = current_user);

CREATE FUNCTION keras._current_role_id() RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT oid FROM pg_roles WHERE rolname = current_user);

CREATE FUNCTION keras._current_database_id() RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT oid FROM pg_database WHERE datname = current_database());

-- A role as GRANT takes it, from its exact name or its spelling in SQL.
CREATE FUNCTION keras._grantee(role text) RETURNS text LANGUAGE sql STABLE
RETURN coalesce(
    (SELECT quote_ident(rolname) FROM pg_roles
     WHERE rolname = role OR rolname = lower(role) OR '"' || rolname || '"' = role
     ORDER BY rolname = role DESC LIMIT 1),
    CASE WHEN lower(role) = 'public' THEN 'PUBLIC' END);

CREATE FUNCTION keras._closed_schemas() RETURNS TABLE (name text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT n.nspname::text FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
    WHERE e.extname IN ('pgkeras', 'pgkeras_madlib')
        AND NOT has_schema_privilege('public', n.oid, 'USAGE');
END;

CREATE FUNCTION keras.grant_access(role text, access text) RETURNS void
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.access import grant_access
grant_access(*args)
$$;
COMMENT ON FUNCTION keras.grant_access(text, text) IS
'Lets a role and its members ''train'' (which includes predicting) or ''predict''. For superusers.';

CREATE FUNCTION keras.revoke_access(role text, access text) RETURNS void
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.access import revoke_access
revoke_access(*args)
$$;
COMMENT ON FUNCTION keras.revoke_access(text, text) IS
'Takes back what grant_access gave with the same arguments. For superusers.';

CREATE FUNCTION keras.check_install() RETURNS TABLE (item text, ok boolean, detail text, hint text)
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
if not plpy.execute("SELECT allowed FROM keras._caller('predict')")[0]["allowed"]:
    return [("access", False, "this role has none", "A superuser can run keras.grant_access().")]
try:
    import pgkeras_shim
    from pgkeras.api.health import check_install
except ImportError as error:
    return [("package", False, str(error), "Run `pgkeras install` for this server, then reconnect.")]
return check_install()
$$;
COMMENT ON FUNCTION keras.check_install() IS
'Checks the package and starts the engine. A row that is not ok says what is wrong and how to mend it.';

-- It ends with the server, and also when that recovers from a crash.
CREATE FUNCTION keras._checkpointer_pid() RETURNS integer
LANGUAGE sql VOLATILE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer');

-- As in pg_stat_activity, everybody sees who has a job.
CREATE FUNCTION keras._job_names(role oid, database oid, OUT role_name text, OUT database_name text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (SELECT rolname::text FROM pg_roles WHERE oid = role),
        (SELECT datname::text FROM pg_database WHERE oid = database);
END;

CREATE FUNCTION keras.engine_status()
RETURNS TABLE (pid integer, state text, job text, backend_pid integer, role text, database text,
    seconds double precision, memory_bytes bigint)
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.engine_control import engine_status
return engine_status()
$$;
COMMENT ON FUNCTION keras.engine_status IS
'The engine''s processes, with their jobs and memory, and the jobs that wait. No rows if it is not running.';

CREATE FUNCTION keras.devices() RETURNS TABLE (dbid integer, hostname text, device text, description text)
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.devices import devices
return devices()
$$;
COMMENT ON FUNCTION keras.devices IS
'The CPUs and GPUs of each segment of the cluster, or without one of this server.';

CREATE FUNCTION keras.stop_engine() RETURNS boolean
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.api.engine_control import stop_engine
return stop_engine()
$$;
COMMENT ON FUNCTION keras.stop_engine IS
'Cancels all jobs, empties the cache and ends the engine. Returns whether it was running. For superusers.';

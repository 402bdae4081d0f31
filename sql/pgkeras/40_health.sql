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

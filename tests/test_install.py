"""The command line, the private server and the extensions as a DBA meets them."""

import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from support import Session


def pgkeras(*arguments, **environment):
    command = [Path(sys.executable).with_name("pgkeras"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.fixture
def doctor(server):
    def ask(dsn=None, shim_folder=server.shim_folder):
        options = ["--pg-config", server.program("pg_config"), "--shim-folder", shim_folder]
        libraries = server.postgres.environment.get("LD_LIBRARY_PATH", "")
        return pgkeras("doctor", *options, "--dsn", dsn or server.dsn(), LD_LIBRARY_PATH=libraries)

    return ask


@pytest.fixture
def new_database(server, admin, request):
    def create(suffix="", options=""):
        name = f"{request.node.name[5:40]}{suffix}"
        admin.run(f"CREATE DATABASE {name} {options}")
        session = Session(server.dsn(name), "public")
        request.addfinalizer(session.connection.close)
        return session

    return create


def test_the_private_server_admits_only_its_owner(db, admin):
    assert admin.value("SHOW listen_addresses") == ""
    assert stat.S_IMODE(Path(db.connection.info.host).stat().st_mode) == 0o700


def test_doctor_passes_a_sound_installation(doctor):
    result = doctor()
    assert result.returncode == 0, result.stdout
    assert re.search(r"ok +engine: Keras 3", result.stdout)


def test_doctor_says_how_to_mend(doctor, server, tmp_path):
    for result, advice in (
        (doctor(shim_folder=tmp_path), "pgkeras install"),
        (doctor(server.dsn("postgres")), "CREATE EXTENSION"),
        (doctor(f"host={tmp_path}"), "--dsn"),
        (pgkeras("doctor", "--pg-config", tmp_path / "none"), "--pg-config"),
    ):
        assert (result.returncode, advice in result.stdout) == (1, True), result.stdout


def test_the_default_shim_folder_is_on_the_servers_path(server, admin):
    admin.run("DO 'import site; plpy.info(site.getsitepackages()[0])' LANGUAGE plpython3u")
    assert admin.messages == [str(server.postgres.python.site_packages)]


def test_check_install_reports_a_missing_shim(admin):
    admin.run("""DO 'import sys; sys.modules["pgkeras_shim"] = None' LANGUAGE plpython3u""")
    ((item, ok, _, hint),) = admin.rows("SELECT * FROM keras.check_install()")
    assert (item, ok, "pgkeras install" in hint) == ("package", False, True)


def test_versions_must_agree(iris, admin):
    with admin.connection.transaction(force_rollback=True):
        admin.run("UPDATE pg_extension SET extversion = '0.0' WHERE extname = 'pgkeras'")
        assert "ALTER EXTENSION" in admin.value("SELECT hint FROM keras.check_install()")
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
            admin.fit()


def test_another_schema_keeps_its_grants_and_a_drop_leaves_nothing(new_database):
    session = new_database()
    session.run('CREATE SCHEMA "Deep ML"; CREATE TABLE "Deep ML".mine ()')
    session.run('CREATE EXTENSION pgkeras_madlib SCHEMA "Deep ML" CASCADE')
    usage = "SELECT has_schema_privilege('analyst', 'Deep ML', 'USAGE')"
    assert not session.value(usage)
    session.run("SELECT keras.grant_access('analyst', 'predict')")
    assert session.value(usage)
    assert '"Deep ML".madlib_keras_fit' in session.value('SELECT "Deep ML".madlib_keras_fit()')
    session.run("DROP EXTENSION pgkeras_madlib, pgkeras")
    assert (
        session.rows("SELECT FROM pg_proc WHERE pronamespace::regnamespace::text ~ 'keras|ML'")
        == []
    )


def test_a_keras_schema_of_an_ordinary_role_is_refused(new_database):
    session = new_database()
    session.run("CREATE SCHEMA keras AUTHORIZATION analyst")
    session.refuses("CREATE EXTENSION pgkeras CASCADE", "42501", "no superuser")


def test_dump_and_restore_keep_models_and_rights(server, trained, new_database):
    schema, copy = trained.value("SELECT current_schema()"), new_database()
    options = {"env": server.postgres.environment, "check": True, "capture_output": True}
    others = [
        f"-N{name}"
        for (name,) in trained.rows(
            "SELECT nspname FROM pg_namespace WHERE nspname ~ '^(test|iris|fashion)'"
        )
        if name != schema
    ]
    script = subprocess.run([server.program("pg_dump"), *others, server.dsn()], **options).stdout
    psql = [
        server.program("psql"),
        "-X",
        "-vON_ERROR_STOP=1",
        server.dsn(copy.connection.info.dbname),
    ]
    subprocess.run(psql, input=script, **options)
    copy.run(f"SET ROLE analyst; SET search_path = {schema}, madlib")
    for session in (trained, copy):
        session.fit(fit="shuffle=False", warm_start=True)
    assert (copy.weights() == trained.weights()).all()

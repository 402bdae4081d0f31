"""The example project, with real dbt from the environment that `make test-dbt` makes."""

import json
import shutil
import subprocess

import pytest

from support import ROOT


@pytest.fixture
def dbt(shop, tmp_path):
    shutil.copytree(ROOT / "dbt/example", project := tmp_path / "project")
    shutil.copytree(ROOT / "dbt", tmp_path / "package", ignore=shutil.ignore_patterns("example"))
    (project / "packages.yml").write_text("packages: [local: ../package]")
    info, schema = shop.connection.info, shop.value("SELECT current_schema()")
    environment = {
        **{"PGHOST": info.host, "PGUSER": info.user, "PGDATABASE": info.dbname},
        **{"SHOP_SCHEMA": schema, "DBT_SCHEMA": f"{schema}_Built", "HOME": str(tmp_path)},
        **{"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"},
    }

    def run(*arguments, fails=False, **variables):
        command = [ROOT / ".venv-dbt/bin/dbt", *arguments, "--vars", json.dumps(variables)]
        done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout

    run.schema = f'"{schema}_Built"'
    run("deps")
    return run


def test_the_example_is_built_and_rebuilt(dbt, shop, admin, guest):
    def versions():
        return shop.value("SELECT count(*) FROM keras.versions WHERE model ~ 'churn'")

    built, readers = dbt.schema, [guest.role]
    admin.run(f"CREATE SCHEMA {built} AUTHORIZATION analyst")
    admin.run(f"GRANT USAGE ON SCHEMA {built} TO PUBLIC")
    dbt("compile")
    dbt("build", "--empty")
    dbt("show", "--select", "churn")
    assert shop.value("SELECT count(*) FROM keras.versions") == 0

    dbt("build", readers=readers)
    assert guest.value(f"SELECT version FROM {built}.churn") == 1
    risks = guest.rows(f"SELECT * FROM {built}.risk ORDER BY id LIMIT 5")
    assert shop.columns(f"{built}.scores")[0] == ("id", "uuid")
    assert shop.value(f"SELECT count(*) FROM {built}.coming_signups") == 4
    assert shop.value(f"SELECT value FROM {built}.quality WHERE metric = 'roc_auc'") > 0.8

    assert dbt("build", readers=readers).count("UNCHANGED") == 2
    assert guest.rows(f"SELECT * FROM {built}.risk ORDER BY id LIMIT 5") == risks

    shop.run("INSERT INTO customers VALUES (0, 30, 'west', 'yearly', '2024-01-01', 20, 0, false)")
    dbt("build", "--exclude", "growth+")
    counts = f"SELECT version, count(*) FROM {built}.first_scores GROUP BY 1 ORDER BY 1"
    assert shop.rows(counts) == [(1, 4000), (2, 1)]
    assert guest.value("SELECT count(*) FROM keras.versions") == 0

    dbt("run", "--select", "churn", "--full-refresh")
    assert versions() == 3
    assert "FAIL 1" in dbt("build", "--select", "churn", fails=True, epochs=2, least_auc=0.999)
    assert versions() == 4

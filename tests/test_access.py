import uuid

import psycopg
import pytest

FIT = "SELECT madlib_keras_fit('packed', 'm', 'arch', 1, 'optimizer=sgd, loss=mse', '', 1)"
PREDICT = "SELECT madlib_keras_predict('model', 'iris', 'id', 'x', 'out')"


@pytest.fixture
def role(admin, trained):
    name = f"Guest {uuid.uuid4().hex[:6]}"
    admin.run(f'CREATE ROLE "{name}" LOGIN')
    trained.run(f'GRANT SELECT ON model, model_summary, arch, packed, packed_summary TO "{name}"')
    trained.run(f'GRANT SELECT (id, x) ON iris TO "{name}"')
    return name


def test_rights_are_given_and_taken_at_once(connect, admin, role):
    guest = connect(role)
    guest.refuses(PREDICT, "42501", role, "grant_access")
    admin.run("SELECT keras.grant_access(%s, 'predict')", role)
    guest.run(PREDICT)
    guest.refuses(FIT, "42501", "may not train")
    admin.run("SELECT keras.grant_access(%s, 'train')", f'"{role}"')
    guest.run(FIT)
    admin.run("SELECT keras.revoke_access(%s, a) FROM unnest('{train,predict}'::text[]) a", role)
    guest.refuses(PREDICT, "42501", "may not predict")


def test_rights_follow_membership_and_set_role(connect, admin, role):
    admin.run(f'SET ROLE "{role}"')
    admin.refuses(FIT, "42501", role)
    admin.run(f'RESET ROLE; GRANT analyst TO "{role}"')
    connect(role).run(FIT)
    assert "m" in admin.tables()


def test_only_a_superuser_grants(db, admin):
    db.refuses("SELECT keras.grant_access('public', 'train')", "42501", "superuser")
    admin.refuses("SELECT keras.grant_access('no one', 'train')", "42704", "no one")
    admin.refuses("SELECT keras.grant_access('analyst', 'all')", "22023", "predict")


def test_the_callers_grants_and_row_security_apply(connect, admin, role):
    admin.run("SELECT keras.grant_access(%s, 'train')", role)
    admin.run(
        "ALTER TABLE iris ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON iris USING (id < 10)"
    )
    guest = connect(role)
    guest.refuses("SELECT training_preprocessor_dl('iris', 'p', 'y', 'x')", "42501", "denied")
    guest.run(PREDICT)
    assert guest.value("SELECT count(DISTINCT id) FROM out") == 10


def test_unchecked_bytes_cannot_become_an_array(db):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.run("SELECT keras_private.bytes_as_array('', NULL::real[])")

CREATE FUNCTION @extschema@.load_keras_model(
    keras_model_arch_table varchar, model_arch json, model_weights bytea = NULL, name text = NULL,
    description text = NULL) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.architectures import load_keras_model
load_keras_model(*args)
$$;
COMMENT ON FUNCTION @extschema@.load_keras_model IS
'Stores the to_json() of a Keras model, and perhaps its weights, and reports the new model_id.
Creates the table if need be: model_id, model_arch, model_weights, name, description.';

CREATE FUNCTION @extschema@.delete_keras_model(keras_model_arch_table varchar, model_id integer)
RETURNS void LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.architectures import delete_keras_model
delete_keras_model(*args)
$$;
COMMENT ON FUNCTION @extschema@.delete_keras_model IS
'Deletes one architecture, and drops the table once it is empty.';

CREATE FUNCTION keras._sees_all(relation oid) RETURNS boolean LANGUAGE sql STABLE
RETURN NOT row_security_active(relation)
    AND current_setting('transaction_isolation') IN ('read committed', 'read uncommitted');

CREATE FUNCTION keras._lock_name(name text) RETURNS void LANGUAGE sql VOLATILE
RETURN pg_advisory_xact_lock(hashtext('pgkeras'), hashtext(name));

CREATE FUNCTION keras.promote(model text, version integer = NULL)
RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.lifecycle import promote
promote(*args)
$$;
COMMENT ON FUNCTION keras.promote IS
'Makes a version the current one. It is given as a number, or in model as ''name@3''.';

CREATE FUNCTION keras.prune_versions(model text, keep integer = 3)
RETURNS integer
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.lifecycle import prune_versions
return prune_versions(*args)
$$;
COMMENT ON FUNCTION keras.prune_versions IS
'Deletes all versions but the current one and the newest few, and returns their number.';

CREATE FUNCTION keras.drop_model(model text, if_exists boolean = false)
RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.lifecycle import drop_model
drop_model(*args)
$$;
COMMENT ON FUNCTION keras.drop_model IS
'Deletes a model with all its versions, or as ''name@3'' one version that is not current.';

CREATE FUNCTION keras.grant_model(model text, role text)
RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.lifecycle import grant_model
grant_model(*args)
$$;
COMMENT ON FUNCTION keras.grant_model IS
'Lets a role that may predict use every version of a model. For its owner.';

CREATE FUNCTION keras.revoke_model(model text, role text)
RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.lifecycle import revoke_model
revoke_model(*args)
$$;
COMMENT ON FUNCTION keras.revoke_model IS
'Takes back what grant_model gave.';

CREATE FUNCTION keras.import_model(
    model text, data bytea, features text[] = NULL, classes text[] = NULL, encoders jsonb = NULL,
    target text = NULL, task text = NULL, architecture json = NULL, promote text = 'always')
RETURNS keras.training_result
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.importing import import_model
return import_model(*args)
$$;
COMMENT ON FUNCTION keras.import_model IS
'Stores a .keras, .h5 or ONNX file as a new version. features names the columns that it takes, and
classes its outputs. With architecture, data holds only weights.';

CREATE FUNCTION keras.import_madlib(
    model text, model_table text, mst_key integer = NULL, promote text = 'always')
RETURNS keras.training_result
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.importing import import_madlib
return import_madlib(*args)
$$;
COMMENT ON FUNCTION keras.import_madlib IS
'Stores the model of a table that madlib_keras_fit wrote as a new version.';

CREATE FUNCTION keras.export_model(model text, format text = 'keras')
RETURNS bytea
LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.api.exporting import export_model
return export_model(*args)
$$;
COMMENT ON FUNCTION keras.export_model IS
'A version as a ''keras'' or ''onnx'' file, or its ''encoders'' as JSON. For the model''s owner.';

CREATE FUNCTION @extschema@.load_model_selection_table(
    model_arch_table varchar, model_selection_table varchar, model_id_list integer[],
    compile_params_list varchar[], fit_params_list varchar[], object_table varchar = NULL)
RETURNS void LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.selection import load_model_selection_table
load_model_selection_table(*args)
$$;
COMMENT ON FUNCTION @extschema@.load_model_selection_table IS
'Lists every combination of the models and parameter strings, for madlib_keras_fit_multiple_model.
Writes model_selection_table (mst_key, model_id, compile_params, fit_params) and its _summary.';

CREATE FUNCTION @extschema@.generate_model_configs(
    model_arch_table varchar, model_selection_table varchar, model_id_list integer[],
    compile_params_grid varchar, fit_params_grid varchar, search_type varchar = 'grid',
    num_configs integer = NULL, random_state integer = NULL, object_table varchar = NULL)
RETURNS void LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.selection import generate_model_configs
generate_model_configs(*args)
$$;
COMMENT ON FUNCTION @extschema@.generate_model_configs IS
'Adds the configurations of a grid, or num_configs random ones, to a selection table.';

CREATE FUNCTION @extschema@.madlib_keras_fit_multiple_model(
    source_table varchar, model_output_table varchar, model_selection_table varchar,
    num_iterations integer, use_gpus boolean, validation_table varchar = NULL,
    metrics_compute_frequency integer = NULL, warm_start boolean = NULL, name varchar = NULL,
    description varchar = NULL, use_caching boolean = false)
RETURNS void LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.fit_multiple import Arguments, madlib_keras_fit_multiple_model
madlib_keras_fit_multiple_model(Arguments(*args))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_fit_multiple_model IS
'Trains every configuration of a selection table, side by side.
Writes model_output_table (a model for each mst_key), its _info (their losses) and its _summary.';

CREATE FUNCTION @extschema@.madlib_keras_automl(
    source_table varchar, model_output_table varchar, model_arch_table varchar,
    model_selection_table varchar, model_id_list integer[], compile_params_grid varchar,
    fit_params_grid varchar, automl_method varchar = 'hyperband', automl_params varchar = NULL,
    random_state integer = NULL, object_table varchar = NULL, use_gpus boolean = false,
    validation_table varchar = NULL, metrics_compute_frequency integer = NULL, name varchar = NULL,
    description varchar = NULL, use_caching boolean = false)
RETURNS void LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.automl import Arguments, madlib_keras_automl
madlib_keras_automl(Arguments(*args))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_automl IS
'Searches the grids with ''hyperband'' or ''hyperopt'' (TPE).
Writes the tables of madlib_keras_fit_multiple_model, and the best row to model_selection_table.';

CREATE FUNCTION @extschema@.hyperband_schedule(
    schedule_table varchar, r integer, eta integer = 3, skip_last integer = 0)
RETURNS void LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.automl import hyperband_schedule
hyperband_schedule(*args)
$$;
COMMENT ON FUNCTION @extschema@.hyperband_schedule IS
'Writes what Hyperband would run: bracket s, round i, n_i configurations for r_i iterations.';

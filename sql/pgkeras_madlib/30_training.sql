CREATE FUNCTION @extschema@.madlib_keras_fit(
    source_table varchar, model varchar, model_arch_table varchar, model_id integer,
    compile_params varchar, fit_params varchar, num_iterations integer, use_gpus boolean = false,
    validation_table varchar = NULL, metrics_compute_frequency integer = NULL,
    warm_start boolean = NULL, name varchar = NULL, description varchar = NULL,
    object_table varchar = NULL) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.fit import Arguments, madlib_keras_fit
madlib_keras_fit(Arguments(*args))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_fit IS
'Trains a stored architecture on a packed table, for num_iterations times epochs passes.
compile_params gives optimizer, loss and metrics; fit_params gives batch_size, epochs and more.
Writes model (model_weights, model_arch, optimizer_state) and its _summary (the arguments, and
the losses and metrics of training and validation).';

CREATE FUNCTION @extschema@.madlib_keras_evaluate(
    model_table varchar, test_table varchar, output_table varchar, use_gpus boolean = false,
    mst_key integer = NULL) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.evaluate import madlib_keras_evaluate
madlib_keras_evaluate(*args)
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_evaluate IS
'Measures a trained model on a packed table.
Writes output_table: loss, metric, metrics_type, loss_type.';

-- The type of pred_type picks an overload. The three of each function differ in nothing else.
DO $do$
DECLARE
    pred_type text;
    kept constant text := '
pred_type keeps all classes (''prob''), the best one (''response''), the best n (an integer), or
those above a probability (a fraction).
Writes output_table: the id, class_name, class_value, prob, and rank except for ''response''.';
    create_it constant text := 'CREATE FUNCTION @extschema@.%1$s(%2$s) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.predict import %1$s
%1$s(*args)
$$;
COMMENT ON FUNCTION @extschema@.%1$s(%3$s) IS %4$L';
    arguments text;
BEGIN
    FOREACH pred_type IN ARRAY ARRAY['varchar = ''prob''', 'integer', 'double precision'] LOOP
        arguments := format('model_table varchar, test_table varchar, id_col varchar,
            independent_varname varchar, output_table varchar, pred_type %s,
            use_gpus boolean = false, mst_key integer = NULL', pred_type);
        EXECUTE format(create_it, 'madlib_keras_predict', arguments,
            regexp_replace(arguments, ' = [^,]+', '', 'g'),
            'Scores a table that is not packed, with a model from madlib_keras_fit.' || kept);

        arguments := format('model_arch_table varchar, model_id integer, test_table varchar,
            id_col varchar, independent_varname varchar, output_table varchar, pred_type %s,
            use_gpus boolean = NULL, class_values text[] = NULL,
            normalizing_const double precision = NULL, dependent_count integer = 1', pred_type);
        EXECUTE format(create_it, 'madlib_keras_predict_byom', arguments,
            regexp_replace(arguments, ' = [^,]+', '', 'g'),
            'Scores a table that is not packed, with weights from load_keras_model.' || kept);
    END LOOP;
END $do$;

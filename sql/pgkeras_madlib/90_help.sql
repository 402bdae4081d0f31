-- Help is read from the catalog, so it cannot drift from the functions and their comments.
CREATE FUNCTION keras._help(function text, message text) RETURNS varchar LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT CASE
        WHEN coalesce(message, '') = '' THEN format(
            E'%s\n\nFor its parameters: SELECT %s(''usage'');', split_part(min(about), E'\n', 1), min(name))
        WHEN lower(message) IN ('usage', 'help', '?') THEN format(
            E'%s\n\n%s', string_agg(signature, E'\n\n' ORDER BY id), min(about))
        ELSE format('No such topic. For help: SELECT %s();', min(name)) END
    FROM (
        SELECT p.oid, format('%s.%I', p.pronamespace::regnamespace, p.proname),
            obj_description(p.oid, 'pg_proc'),
            format(E'%I(\n    %s)', p.proname,
                replace(pg_get_function_arguments(p.oid), ', ', E',\n    '))
        FROM pg_proc p
        WHERE p.pronamespace = (SELECT extnamespace FROM pg_extension WHERE extname = 'pgkeras_madlib')
            AND p.proname = function AND p.prorettype = 'void'::regtype
    ) overloads(id, name, about, signature);
END;

DO $do$
DECLARE
    function text;
BEGIN
    FOREACH function IN ARRAY ARRAY[
        'training_preprocessor_dl', 'validation_preprocessor_dl', 'load_keras_model',
        'delete_keras_model', 'madlib_keras_fit', 'madlib_keras_evaluate', 'madlib_keras_predict',
        'madlib_keras_predict_byom', 'train_test_split', 'load_custom_function',
        'delete_custom_function', 'load_top_k_accuracy_function']
    LOOP
        EXECUTE format($$
            CREATE FUNCTION @extschema@.%1$I() RETURNS varchar LANGUAGE sql STABLE
            RETURN keras._help(%1$L, NULL);
            COMMENT ON FUNCTION @extschema@.%1$I() IS 'Says what the function does.';
            CREATE FUNCTION @extschema@.%1$I(message varchar) RETURNS varchar LANGUAGE sql STABLE
            RETURN keras._help(%1$L, message);
            COMMENT ON FUNCTION @extschema@.%1$I(varchar) IS
            'With ''usage'', lists the parameters and outputs.'$$, function);
    END LOOP;
END $do$;

CREATE FUNCTION @extschema@.gpu_configuration() RETURNS varchar LANGUAGE sql STABLE
RETURN keras._help('gpu_configuration', 'usage');
COMMENT ON FUNCTION @extschema@.gpu_configuration() IS 'Lists the parameters and outputs.';

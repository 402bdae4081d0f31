DO $$
DECLARE
    function regprocedure;
BEGIN
    -- For the length of a call that reads a source: values pass through text without loss, scans
    -- start at the first row so that a seed repeats a run, no short query is compiled, ranges
    -- of pages are read as such, and the planner makes no copies of large parameters.
    FOR function IN SELECT oid FROM pg_proc WHERE pronamespace = 'keras'::regnamespace
        AND proname IN ('train', 'tune', '_prediction_batches', 'predict_table', 'evaluate',
            'confusion_matrix', 'roc_curve', 'feature_importance', 'import_model', 'import_madlib',
            'cache_load', 'encode_records', 'export_records', 'forecast')
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET extra_float_digits = 1 SET datestyle = ISO
            SET synchronize_seqscans = off SET jit = off SET enable_tidscan = on
            SET plan_cache_mode = force_generic_plan', function);
    END LOOP;
END $$;

-- For the length of a working function's call: labels and ids pass through text without loss,
-- scans start at the first row so that setseed() repeats a run, no short query is compiled, and
-- the planner makes no copies of large parameters.
DO $$
DECLARE
    function regprocedure;
BEGIN
    FOR function IN
        SELECT p.oid FROM pg_proc p
        JOIN pg_depend d ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e'
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'pgkeras_madlib'
        WHERE p.pronamespace = e.extnamespace AND p.prorettype = 'void'::regtype
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET extra_float_digits = 1
            SET synchronize_seqscans = off SET jit = off
            SET plan_cache_mode = force_generic_plan', function);
    END LOOP;
END $$;

CREATE FUNCTION @extschema@.train_test_split(
    source_table text, output_table text, train_proportion float8, test_proportion float8 = NULL,
    grouping_cols text = NULL, target_cols text = NULL, with_replacement boolean = false,
    separate_output_tables boolean = false) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.split import train_test_split
train_test_split(*args)
$$;
COMMENT ON FUNCTION @extschema@.train_test_split IS
'Draws a training and a test set at random, within each group if grouping_cols is given.
Writes output_table with a last column split (1 for training, 0 for test), or with
separate_output_tables its _train and _test.';

-- Which of a group's places go to which set. With replacement, each set draws from its own pool.
CREATE FUNCTION keras._split_picks(
    size bigint, train numeric, test numeric, round_up boolean, with_replacement boolean)
RETURNS TABLE (place bigint, in_training boolean) LANGUAGE sql VOLATILE
BEGIN ATOMIC
    SELECT CASE WHEN NOT with_replacement THEN pick
            WHEN pick <= tested THEN 1 + floor(random() * pool)::bigint
            ELSE 1 + pool + floor(random() * (size - pool))::bigint END,
        pick > tested
    FROM (SELECT size * (train + test)) a(share),
        LATERAL (SELECT (CASE WHEN round_up THEN ceil(share) ELSE round(share) END)::bigint) b(drawn),
        LATERAL (SELECT drawn * test / (train + test)) c(part),
        LATERAL (SELECT (CASE WHEN round_up THEN ceil(part) ELSE round(part) END)::bigint) d(tested),
        LATERAL (SELECT greatest(tested,
            least(round(size * test / (train + test))::bigint, size - drawn + tested)) OFFSET 0) e(pool),
        generate_series(1, drawn) pick;
END;

CREATE FUNCTION @extschema@.training_preprocessor_dl(
    source_table varchar, output_table varchar, dependent_varname varchar,
    independent_varname varchar, buffer_size integer = NULL, normalizing_const real = 1.0,
    num_classes integer[] = NULL, distribution_rules text = NULL) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.preprocess import training_preprocessor_dl
training_preprocessor_dl(*args)
$$;
COMMENT ON FUNCTION @extschema@.training_preprocessor_dl IS
'Shuffles, scales and encodes a table with one example in each row, and packs it for training.
Writes output_table (a bytea and a _shape column for each input and label, and buffer_id) and
its _summary (the columns, class values, buffer size and normalizing_const).';

CREATE FUNCTION @extschema@.validation_preprocessor_dl(
    source_table varchar, output_table varchar, dependent_varname varchar,
    independent_varname varchar, training_preprocessor_table varchar, buffer_size integer = NULL,
    distribution_rules text = NULL) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.preprocess import validation_preprocessor_dl
validation_preprocessor_dl(*args)
$$;
COMMENT ON FUNCTION @extschema@.validation_preprocessor_dl IS
'Packs a table for validation or evaluation, with the classes and scale of a training table.
Writes output_table and its _summary, as training_preprocessor_dl does, without shuffling.';

-- The buffers into which a window of rows is cut, when "written" rows came before it.
CREATE FUNCTION keras._buffers(written bigint, window_rows integer, size integer)
RETURNS TABLE (buffer_id integer, first_row integer, row_count integer) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT ((written + start) / size)::integer, start, least(size, window_rows - start)
    FROM generate_series(0, window_rows - 1, size) start;
END;

CREATE FUNCTION keras._cut(data bytea, first_row integer, row_count integer, row_bytes bigint)
RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN CASE WHEN row_count * row_bytes = octet_length(data) THEN data
    ELSE substr(data, (first_row * row_bytes)::integer + 1, (row_count * row_bytes)::integer) END;

-- How many bytes a buffer spends on each value, or NULL if it is not of the expected shape.
CREATE FUNCTION keras._value_bytes(
    data bytea, shape integer[], row_count integer, example integer[], example_values bigint)
RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN shape = row_count || example AND row_count > 0 THEN
    CASE octet_length(data) WHEN 2 * row_count * example_values THEN 2
        WHEN 4 * row_count * example_values THEN 4 END END;

-- A slice of a compressed value costs the decompression of all that comes before it.
CREATE FUNCTION keras._is_costly_to_slice(data bytea) RETURNS boolean LANGUAGE sql STABLE
RETURN pg_column_compression(data) IS NOT NULL;

-- The slices of about so many rows in which to read a buffer, whose rows end at that number in the
-- whole table. A damaged buffer gets one, so that it is noticed.
CREATE FUNCTION keras._slices(examples integer, ending bigint, skipped bigint, most integer, whole boolean)
RETURNS TABLE (first_row integer, row_count integer) LANGUAGE sql IMMUTABLE ROWS 1
BEGIN ATOMIC
    SELECT start, least(size, examples - start)
    FROM (SELECT greatest(1, CASE WHEN whole OR examples < 2 * most THEN examples ELSE most END),
            CASE WHEN skipped > 0 THEN least(examples, greatest(0, skipped - ending + examples)) ELSE 0 END
        ) AS plan(size, first),
        generate_series(first::integer, greatest(1, examples) - 1, size) start;
END;

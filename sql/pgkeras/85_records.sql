CREATE TYPE keras.record AS (label double precision, features real[], label_text text,
    labels double precision[], weight double precision, qid bigint, indices integer[],
    width integer, fields jsonb, number bigint);

CREATE FUNCTION keras._decoded_batches(payload bytea, content_type text, options jsonb)
RETURNS SETOF keras._batch LANGUAGE plpython3u STABLE ROWS 1 AS $$
import pgkeras_shim
from pgkeras.api.records.decoding import decode_records
return decode_records(*args)
$$;

CREATE FUNCTION keras._read_batches(location text, content_type text, options jsonb, manifest boolean)
RETURNS SETOF keras._batch LANGUAGE plpython3u STABLE ROWS 1 AS $$
import pgkeras_shim
from pgkeras.api.records.decoding import read_records
return read_records(*args)
$$;

-- A batch holds dense rows as a matrix, and others end to end with their bounds.
-- Every set-returning function is
-- in a select list, so that rows stream, and OFFSET 0 unpacks a batch once and not for each row.
DO $do$
DECLARE
    form record;
    names constant text := 'label_size header delimiter decimal skip_lines weights multi_label '
        'index_base width sparse as_fields';
BEGIN
    FOR form IN VALUES
        ('decode_records(payload bytea, content_type text, %s)',
         '_decoded_batches(payload, content_type, %s)',
         'The rows of a CSV, LIBSVM, RecordIO-protobuf, JSON, JSON Lines or Parquet file, or its gzip.'),
        ('read_records(location text, content_type text = NULL, %s, manifest boolean = NULL)',
         '_read_batches(location, content_type, %s, manifest)',
         'As decode_records, for a manifest, prefix, folder or file in an allowed location.')
    LOOP
        EXECUTE format($f$
            CREATE FUNCTION keras.%s RETURNS SETOF keras.record LANGUAGE sql STABLE
            BEGIN ATOMIC
                SELECT nullif(label, 'NaN'),
                    CASE WHEN has_gaps THEN array_replace(coalesce(dense, cells[start + 1:stop]), 'NaN', NULL)
                        ELSE coalesce(dense, cells[start + 1:stop]) END,
                    CASE WHEN NOT has_fields THEN text END,
                    array_replace(label_cells[label_start + 1:label_stop], 'NaN', NULL),
                    nullif(weight, 'NaN'), nullif(qid, -9223372036854775808),
                    places[start + 1:stop], row_width, CASE WHEN has_fields THEN text::jsonb END, number
                FROM (SELECT generate_series(facts[1], facts[2]) AS number, unnest(label) AS label,
                        unnest(bounds[:cardinality(bounds) - 1]) AS start, unnest(bounds[2:]) AS stop,
                        unnest(label_bounds[:cardinality(label_bounds) - 1]) AS label_start,
                        unnest(label_bounds[2:]) AS label_stop, unnest(weight) AS weight,
                        unnest(qid) AS qid, unnest(texts) AS text,
                        keras._float4_rows(matrix, row_width) AS dense,
                        cells, places, label_cells, row_width, has_gaps, has_fields
                    FROM (SELECT *, nullif(facts[3], 0)::integer AS row_width, facts[4] = 1 AS has_gaps,
                            facts[5] = 1 AS has_fields
                        FROM (SELECT keras._int8_array(numbers[1]) AS facts,
                                keras._float8_array(numbers[2]) AS label,
                                keras._float8_array(numbers[3]) AS weight,
                                keras._int8_array(numbers[4]) AS qid,
                                keras._float4_array(numbers[5]) AS cells,
                                keras._int4_array(numbers[6]) AS bounds,
                                keras._int4_array(numbers[7]) AS places,
                                keras._float8_array(numbers[8]) AS label_cells,
                                keras._int4_array(numbers[9]) AS label_bounds,
                                numbers[10] AS matrix, texts
                            FROM (SELECT (batch).* FROM (SELECT keras.%s AS batch OFFSET 0) b OFFSET 0) b
                            WHERE keras._unless_failed(failure) OFFSET 0) b OFFSET 0) b) r;
            END;
            COMMENT ON FUNCTION keras.%s IS %L
            $f$,
            format(form.column1, 'label_size integer = NULL, header boolean = NULL,
                delimiter text = NULL, "decimal" text = NULL, skip_lines integer = NULL,
                weights boolean = NULL, multi_label boolean = NULL, index_base integer = NULL,
                width integer = NULL, sparse boolean = NULL, as_fields boolean = NULL'),
            format(form.column2, format('jsonb_build_object(%s)',
                rtrim(regexp_replace(names, '(\w+)', '''\1'', "\1",', 'g'), ','))),
            split_part(form.column1, '(', 1), form.column3);
    END LOOP;
END $do$;

CREATE FUNCTION keras.encode_records(
    source text, content_type text, target text = NULL, features text[] = NULL,
    compression text = NULL, sparse boolean = NULL, value_type text = NULL,
    index_base integer = NULL, header boolean = NULL, delimiter text = NULL)
RETURNS bytea LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.api.records.encoding import encode_records
return encode_records(*args[:4], args[4:])
$$;
COMMENT ON FUNCTION keras.encode_records IS
'The rows of source as one file. target and features default to the columns label and features, or
else features to all others but the key.';

CREATE FUNCTION keras.export_records(
    source text, location text = NULL, content_type text = 'application/x-recordio-protobuf',
    target text = NULL, features text[] = NULL, shards integer = 1, manifest text = 'sagemaker',
    encrypt boolean = false, name text = 'pgkeras',
    channel text = 'train', distribution text = 'ShardedByS3Key', file_system_id text = NULL,
    file_system_type text = NULL, file_system_access_mode text = 'ro', directory_path text = NULL,
    compression text = NULL, sparse boolean = NULL, value_type text = NULL,
    index_base integer = NULL, header boolean = NULL, delimiter text = NULL)
RETURNS keras.record_set LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.records.exporting import Arguments, Channel, export_records
return export_records(Arguments(*args[:9]), Channel(*args[9:15]), args[15:])
$$;
COMMENT ON FUNCTION keras.export_records IS
'Writes source to new shards in an allowed location, and returns their record set.
manifest is ''sagemaker'' (in a new folder below location), ''spark'' (beside location) or ''none''.';

CREATE FUNCTION keras.invoke(model text, payload bytea, content_type text,
    accept text = 'application/json', outputs text[] = NULL, target text = NULL)
RETURNS bytea LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.api.records.invoking import invoke
return invoke(*args)
$$;
COMMENT ON FUNCTION keras.invoke IS
'Scores the records of a request, and answers in CSV, JSON, JSON Lines or RecordIO-protobuf.';

-- byteasend returns a detoasted copy of any variable-length value. On an array, that is its bytes
-- as they lie in memory, about five times sooner than array_send converts the elements.
CREATE FUNCTION keras._array_bytes(anyarray) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';

-- The way back trusts its input, so only the functions below, which write the header, can call it.
CREATE FUNCTION keras_private.bytes_as_array(bytea, anyarray) RETURNS anyarray
LANGUAGE internal IMMUTABLE PARALLEL SAFE AS 'byteasend';
REVOKE ALL ON FUNCTION keras_private.bytes_as_array FROM PUBLIC;

CREATE FUNCTION keras_private.with_array_header(data bytea, element regtype, width integer)
RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size constant integer := octet_length(data);
    most constant integer := 134217727;  -- elements in any array
    -- Rank, no NULL bitmap, element type, length, lower bound.
    header integer[] := ARRAY[1, 0, element::integer, size / width, 1];
BEGIN
    IF size % width <> 0 OR size / width > most THEN
        RAISE 'cannot read % bytes as an array of %', size, element
            USING ERRCODE = '22023', HINT = format('Give up to %s values of %s bytes.', most, width);
    END IF;
    IF size = 0 THEN
        header := ARRAY[0, 0, element::integer];
    END IF;
    RETURN substr(keras._array_bytes(header), 21) || data;
END $$;

-- keras._float4_array(bytea) and its like. Every bit pattern is a valid value of these types.
DO $$
DECLARE
    element record;
BEGIN
    FOR element IN SELECT typname, typlen FROM pg_catalog.pg_type
        WHERE oid = ANY ('{int2, int4, int8, float4, float8}'::regtype[]::oid[])
    LOOP
        EXECUTE format($f$
            CREATE FUNCTION keras._%1$s_array(data bytea) RETURNS %1$s[]
            LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
            SECURITY DEFINER SET search_path = pg_catalog, pg_temp
            RETURN keras_private.bytes_as_array(
                keras_private.with_array_header(data, %1$L::regtype, %2$s), NULL::%1$s[])
            $f$, element.typname, element.typlen);
    END LOOP;
END $$;

-- Cuts values into arrays of so many. A slice of one long array would take time for each element.
-- It is not LANGUAGE sql, which before PostgreSQL 18 starts anew when a cursor goes on in another
-- subtransaction.
CREATE FUNCTION keras._float4_rows(data bytea, width integer) RETURNS SETOF real[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    header constant bytea := substr(keras._array_bytes(ARRAY[1, 0, 'real'::regtype::int, width, 1]), 21);
BEGIN
    IF width BETWEEN 1 AND 134217727 THEN
        RETURN QUERY
        SELECT keras_private.bytes_as_array(header || substr(data, start + 1, 4 * width), NULL::real[])
        FROM generate_series(0, octet_length(data) - 4 * width, 4 * width) start;
    END IF;
END $$;

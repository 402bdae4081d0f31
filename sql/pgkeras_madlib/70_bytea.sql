CREATE FUNCTION keras._array_elements(raw bytea, element_bytes integer) RETURNS bytea
LANGUAGE plpython3u IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.madlib.conversions import array_to_bytea
return array_to_bytea(*args)
$$;

CREATE FUNCTION @extschema@.array_to_bytea(anyarray) RETURNS bytea
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT keras._array_elements(keras._array_bytes($1), typlen) FROM pg_type
    WHERE typarray = pg_typeof($1)
$$;
COMMENT ON FUNCTION @extschema@.array_to_bytea IS
'The raw elements of an array of a fixed-width type, without NULLs.';

CREATE FUNCTION @extschema@.convert_array_to_bytea(var real[]) RETURNS bytea
LANGUAGE sql IMMUTABLE STRICT RETURN keras._array_elements(keras._array_bytes(var), 4);
COMMENT ON FUNCTION @extschema@.convert_array_to_bytea(real[]) IS
'An array of any rank as float32 values, as packed features and weights are stored.';

CREATE FUNCTION @extschema@.convert_array_to_bytea(var smallint[]) RETURNS bytea
LANGUAGE sql IMMUTABLE STRICT RETURN keras._array_elements(keras._array_bytes(var), 2);
COMMENT ON FUNCTION @extschema@.convert_array_to_bytea(smallint[]) IS
'An array of any rank as int16 values, as packed labels are stored.';

CREATE FUNCTION @extschema@.convert_bytea_to_real_array(var bytea) RETURNS real[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN keras._float4_array(var);
COMMENT ON FUNCTION @extschema@.convert_bytea_to_real_array IS
'Packed features, fractional labels or weights as a flat array.';

CREATE FUNCTION @extschema@.convert_bytea_to_smallint_array(var bytea) RETURNS smallint[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN keras._int2_array(var);
COMMENT ON FUNCTION @extschema@.convert_bytea_to_smallint_array IS
'Packed labels as a flat array.';

CREATE FUNCTION @extschema@.gpu_configuration(output_table text, source text = NULL) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.gpus import gpu_configuration
gpu_configuration(*args)
$$;
COMMENT ON FUNCTION @extschema@.gpu_configuration IS
'Lists the GPUs that source, ''tensorflow'' (the default) or ''nvidia'', finds on the server.
Writes output_table: hostname, gpu_descr.';

CREATE FUNCTION @extschema@.gpu_info_tensorflow() RETURNS text[]
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.gpus import gpu_info_tensorflow
return gpu_info_tensorflow()
$$;
COMMENT ON FUNCTION @extschema@.gpu_info_tensorflow IS 'Describes each GPU that the engine can use.';

CREATE FUNCTION @extschema@.gpu_info_nvidia() RETURNS text[]
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.gpus import gpu_info_nvidia
return gpu_info_nvidia()
$$;
COMMENT ON FUNCTION @extschema@.gpu_info_nvidia IS 'The lines of nvidia-smi -L.';

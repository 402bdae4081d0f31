CREATE FUNCTION keras._madlib_schema() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
        WHERE extname = 'pgkeras_madlib');

-- How a role that is no superuser could have put code into an object table.
CREATE FUNCTION keras._why_untrusted(relation oid) RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT CASE
        WHEN c.relkind <> 'r' THEN 'is no plain table'
        WHEN NOT owner.rolsuper THEN 'is not owned by a superuser'
        WHEN EXISTS (SELECT FROM pg_inherits WHERE inhrelid = relation) THEN 'has a parent table'
        ELSE (SELECT format('can be written by role "%s"', min(r.rolname)) FROM pg_roles r
              WHERE NOT r.rolsuper AND r.rolname !~ '^pg_'
                  AND (has_any_column_privilege(r.oid, relation, 'INSERT, UPDATE')
                      OR has_table_privilege(r.oid, relation, 'TRIGGER'))
              HAVING count(*) > 0) END
    FROM pg_class c JOIN pg_roles owner ON owner.oid = c.relowner WHERE c.oid = relation);

CREATE FUNCTION @extschema@.load_custom_function(
    object_table varchar, object bytea, name text, description text = NULL) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.objects import load_custom_function
load_custom_function(*args)
$$;
COMMENT ON FUNCTION @extschema@.load_custom_function IS
'Stores a dill pickle of a loss or metric (y_true, y_pred). For superusers.
Writes object_table in this extension''s schema: id, name, description, object.';

CREATE FUNCTION @extschema@.load_top_k_accuracy_function(object_table varchar, k integer)
RETURNS void LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.objects import load_top_k_accuracy_function
load_top_k_accuracy_function(*args)
$$;
COMMENT ON FUNCTION @extschema@.load_top_k_accuracy_function IS
'Stores the metric top_<k>_accuracy in an object table. For superusers.';

CREATE FUNCTION @extschema@.top_k_categorical_acc_pickled(n integer, fn_name varchar) RETURNS bytea
LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.madlib.objects import top_k_categorical_acc_pickled
return top_k_categorical_acc_pickled(*args)
$$;
COMMENT ON FUNCTION @extschema@.top_k_categorical_acc_pickled IS
'A pickle of the top-n accuracy, for load_custom_function.';

CREATE FUNCTION @extschema@.delete_custom_function(object_table varchar, id integer) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.objects import delete_custom_function
delete_custom_function(*args, "id")
$$;
COMMENT ON FUNCTION @extschema@.delete_custom_function(varchar, integer) IS
'Deletes a stored function, and with the last one its table. For superusers.';

CREATE FUNCTION @extschema@.delete_custom_function(object_table varchar, name text) RETURNS void
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.madlib.objects import delete_custom_function
delete_custom_function(*args, "name")
$$;
COMMENT ON FUNCTION @extschema@.delete_custom_function(varchar, text) IS
'Deletes a stored function, and with the last one its table. For superusers.';

{# Trains on the SELECT, and leaves a view of the current version under the model's own name. #}
{% materialization keras_model, adapter="postgres" %}
  {% set view = this.incorporate(type="view") %}
  {% set existing = load_cached_relation(this) %}
  {% set options = (config.get("meta") or {}).get("keras", {}) %}
  {% set name = pgkeras.model_name(this) %}
  {% set anchor = this.incorporate(path={"identifier": this.identifier ~ "$model"}, type="table") %}
  {% if existing and existing.type != "view" %}
    {% do exceptions.raise_compiler_error(this ~ " is a " ~ existing.type ~ ". Drop it, or rename the model.") %}
  {% endif %}

  {{ run_hooks(pre_hooks, inside_transaction=false) }}
  {{ run_hooks(pre_hooks, inside_transaction=true) }}

  {% call statement("main") %}
    create or replace view {{ view }} as
    select model, version, created_at, task, target, training_rows, epochs_run, metrics
    from keras.versions where is_current and {{ pgkeras.is_this_model() }}
  {% endcall %}

  {% if not flags.EMPTY %}
    {% set found = run_query(pgkeras.fingerprint_query(sql, options)).rows[0] %}
    {% do run_query("drop view pg_temp.pgkeras_rows") %}
    {% if should_full_refresh() or found[0] != found[1] %}
      {% set tags = dict(options.get("tags", {}), dbt_fingerprint=found[0]) %}
      {% call statement("main") %}
        select * from keras.{{ "tune" if options.get("tune") else "train" }}({{ name }}, {{ pgkeras.literal(sql) }}
          {%- for option, value in dict(options, tags=tags).items() if option != "tune" -%}
            , {{ pgkeras.identifier(option) }} => {{ pgkeras.literal(value) }}
          {%- endfor %})
      {% endcall %}
    {% else %}
      {% do store_raw_result("main", message="UNCHANGED", code="UNCHANGED", rows_affected=0) %}
    {% endif %}
    {% do apply_grants(anchor, config.get("grants"), should_revoke=true) %}
  {% endif %}
  {% do apply_grants(view, config.get("grants"), should_revoke=true) %}
  {% do persist_docs(view, model) %}

  {{ run_hooks(post_hooks, inside_transaction=true) }}
  {{ adapter.commit() }}
  {{ run_hooks(post_hooks, inside_transaction=false) }}
  {{ return({"relations": [view]}) }}
{% endmaterialization %}

{# keras.versions names a model as the reader's search_path would. #}
{% macro is_this_model() -%}
  pg_catalog.to_regclass(case when model like '%"'
      then pg_catalog.left(model, -1) || '$model"' else model || '$model' end)
    = pg_catalog.to_regclass({{ pgkeras.literal(pgkeras.identifier(this.schema) ~ "." ~ pgkeras.identifier(this.identifier ~ "$model")) }})
{%- endmacro %}

{# Of the options, the columns and the rows in any order; and the one that the newest version has. #}
{% macro fingerprint_query(sql, options) %}
  set local extra_float_digits = 1;
  create temporary view pgkeras_rows as {{ sql }}
  ;
  select md5(concat_ws(' ', {{ pgkeras.literal(options) }}, count(*),
      sum(hashtextextended((pgkeras_rows.*)::text, 0)::numeric),
      (select string_agg(attname || ' ' || atttypid::regtype, ',' order by attnum)
       from pg_attribute where attrelid = 'pg_temp.pgkeras_rows'::regclass))),
    (select tags->>'dbt_fingerprint' from keras.versions
     where {{ pgkeras.is_this_model() }} order by version desc limit 1)
  from pg_temp.pgkeras_rows
{% endmacro %}

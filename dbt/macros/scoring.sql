{# Expressions for views: only the rows that a query reads are scored. #}

{% macro predict_class(model, row) -%}
  keras.predict_class({{ pgkeras.model_name(model) }}, {{ row }})
{%- endmacro %}

{% macro predict_proba(model, row, class=none) -%}
  keras.predict_proba({{ pgkeras.model_name(model) }}, {{ row }}, {{ pgkeras.literal(class) }})
{%- endmacro %}

{% macro predict_value(model, row) -%}
  keras.predict_value({{ pgkeras.model_name(model) }}, {{ row }})
{%- endmacro %}

{# Queries for tables and incremental models, which score in batches. #}

{% macro predict(model, source, key, where=none) -%}
  select key::{{ pgkeras.column_type(source, key) }} as {{ pgkeras.identifier(key) }},
    class, confidence, probability, value, version
  from keras.predict({{ pgkeras.model_name(model) }}, {{ pgkeras.rows_of(source, where) }},
    {{ pgkeras.literal(pgkeras.identifier(key)) }})
  {{ pgkeras.unless_empty() }}
{%- endmacro %}

{% macro evaluate(model, source=none) -%}
  select * from keras.evaluate({{ pgkeras.model_name(model) }}, {{ pgkeras.rows_of(source) }})
  {{ pgkeras.unless_empty() }}
{%- endmacro %}

{% macro forecast(model, source, horizon=none, level=0.9) -%}
  select * from keras.forecast({{ pgkeras.model_name(model) }}, {{ pgkeras.rows_of(source) }},
    {{ pgkeras.literal(horizon) }}, {{ pgkeras.literal(level) }})
  {{ pgkeras.unless_empty() }}
{%- endmacro %}

{# Text while the source is not yet built, as in a first `dbt compile`. #}
{% macro column_type(source, column) -%}
  {%- set query -%}
    select coalesce(min(format_type(atttypid, atttypmod)), 'text') from pg_attribute
    where attrelid = to_regclass({{ pgkeras.model_name(source) }}) and attname = {{ pgkeras.literal(column) }}
  {%- endset -%}
  {{ run_query(query).rows[0][0] if execute else "text" }}
{%- endmacro %}

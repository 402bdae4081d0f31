{# Values as SQL. Users' text always goes through literal(). #}

{% macro literal(value) -%}
  {%- if value is none -%}
    null
  {%- elif value is mapping -%}
    {{ pgkeras.literal(tojson(value, sort_keys=true)) }}
  {%- elif value is iterable and value is not string -%}
    array[{% for item in value %}{{ pgkeras.literal(item) }}{{ "," if not loop.last }}{% endfor %}]::text[]
  {%- else -%}
    E'{{ value | string | replace("\\", "\\\\") | replace("'", "''") }}'
  {%- endif -%}
{%- endmacro %}

{% macro identifier(name) -%}
  "{{ name | replace('"', '""') }}"
{%- endmacro %}

{# A ref(), or the name of a model that dbt does not build. #}
{% macro model_name(model) -%}
  {%- if model is string -%}
    {{ pgkeras.literal(model) }}
  {%- else -%}
    {{ pgkeras.literal(pgkeras.identifier(model.schema) ~ "." ~ pgkeras.identifier(model.identifier)) }}
  {%- endif -%}
{%- endmacro %}

{% macro rows_of(source, where=none) -%}
  {%- if source is none -%}
    null
  {%- else -%}
    {{ pgkeras.literal("select * from (select * from " ~ source ~ ") s" ~ (" where " ~ where if where else "")) }}
  {%- endif -%}
{%- endmacro %}

{# With --empty no model is trained, and a false condition keeps a function from being called. #}
{% macro unless_empty() -%}
  {{ "where false" if flags.EMPTY }}
{%- endmacro %}

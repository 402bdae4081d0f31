{# Also fails if the model has no such metric. Without `source`, it is that of the held-out rows. #}
{% test metric(model, metric, at_least=none, at_most=none, source=none) %}
  select wanted.metric, found.value
  from (select {{ pgkeras.literal(metric) }}::text as metric) wanted
  left join ({{ pgkeras.evaluate(model, source) }}) found using (metric)
  where not coalesce(found.value between {{ pgkeras.literal("-Infinity" if at_least is none else at_least) }}
    and {{ pgkeras.literal("Infinity" if at_most is none else at_most) }}, false)
  {#- `dbt show` runs a model's tests too, perhaps before it was ever trained. #}
  {{ "and false" if flags.EMPTY or flags.WHICH == "show" }}
{% endtest %}

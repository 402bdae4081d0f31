{{ config(materialized="incremental") }}
{% set is_new = "not exists (select from " ~ this ~ " old where old.id = s.id)" %}
{{ pgkeras.predict(ref("churn"), ref("customers"), key="id", where=is_new if is_incremental() else none) }}

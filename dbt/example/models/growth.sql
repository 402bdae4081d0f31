{{ config(
    materialized="keras_model",
    meta={"keras": {"task": "forecast", "target": "count", "time_column": "week", "horizon": 4}},
) }}
select * from {{ ref("signups") }}

{{ config(
    materialized="keras_model",
    meta={"keras": {"target": "churned", "exclude": ["id"], "epochs": var("epochs", 8)}},
    grants={"select": var("readers", [])},
) }}
select * from {{ ref("customers") }} where region <> 'it''s unknown'

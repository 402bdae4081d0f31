{{ config(materialized="view", grants={"select": var("readers", [])}) }}
select id, {{ pgkeras.predict_proba(ref("churn"), "c") }} as risk
from (select * from {{ ref("customers") }}) c

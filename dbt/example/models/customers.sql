{{ config(materialized="table") }}
select md5(id::text)::uuid as id, age, region, plan, signed_up, monthly_fee, complaints, churned
from {{ source("shop", "customers") }}

select date_trunc('week', signed_up)::date as week, count(*) from {{ ref("customers") }} group by 1

{{ config(materialized="table") }}
{{ pgkeras.evaluate(ref("churn"), ref("customers")) }}

{{ config(materialized="table") }}
{{ pgkeras.forecast(ref("growth"), ref("signups")) }}

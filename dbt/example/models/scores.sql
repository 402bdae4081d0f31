{{ config(materialized="table") }}
{{ pgkeras.predict(ref("churn"), ref("customers"), key="id") }}

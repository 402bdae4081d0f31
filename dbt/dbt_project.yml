name: pgkeras
version: 0.1.0
require-dbt-version: ">=1.8.0"

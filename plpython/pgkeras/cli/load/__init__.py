"""`pgkeras load`: from a local CSV or Parquet file to a typed table."""

"""Forecasts: training, keras.forecast, and their evaluation."""

"""Train and use Keras models with SQL, inside PostgreSQL."""

__version__ = "0.1.0"

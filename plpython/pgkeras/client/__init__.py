"""pgkeras from Python, through SQLAlchemy and psycopg."""

from pgkeras.errors import needs_extra

with needs_extra("client", "pgkeras.client"):
    from pgkeras.client.functions import predict_array, predict_class, predict_proba, predict_value
    from pgkeras.client.models import Client, Trained

__all__ = ["Client", "Trained", "predict_array", "predict_class", "predict_proba", "predict_value"]

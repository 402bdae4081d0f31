"""Prints the ROC AUC or R² of HistGradientBoosting's defaults on a table's test rows."""

import sys

import numpy as np
import psycopg
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score

from bench.scripts.arrays import is_text, read_table

dsn, table, target = sys.argv[1:]
with psycopg.connect(dsn) as connection:
    (known, y), (new, truth) = (read_table(connection, t, target) for t in (table, f"{table}_test"))
columns = [first + second for first, second in zip(known, new, strict=True)]
x = np.column_stack(
    [
        np.unique(list(map(str, c)), return_inverse=True)[1] if is_text(c) else np.array(c, float)
        for c in columns
    ]
)
kind = HistGradientBoostingClassifier if is_text(y) else HistGradientBoostingRegressor
model = kind(categorical_features=list(map(is_text, columns)), random_state=0).fit(x[: len(y)], y)
if is_text(y):
    print(roc_auc_score(truth, model.predict_proba(x[len(y) :])[:, 1]))
else:
    print(model.score(x[len(y) :], truth))

"""Trains on a table of customers and on handwritten digits with SQL, and shows every step."""

import textwrap

import psycopg
from sklearn.datasets import load_digits

_SCHEMA = "pgkeras_demo"
# Made-up customers, who leave after many complaints, on a dear monthly plan, or when they are new.
CUSTOMERS = """
    SELECT setseed(0.5);
    CREATE TABLE customers (id integer PRIMARY KEY, age integer, region text, plan text,
        signed_up date, monthly_fee numeric, complaints integer, churned boolean);
    INSERT INTO customers
    SELECT *, random() < 1 / (1 + exp(4.5 - 1.3 * complaints
        - 3 * (plan = 'monthly' AND monthly_fee > 50)::int - 2 * (signed_up > '2025-06-01')::int))
    FROM (SELECT id, CASE WHEN random() > 0.05 THEN 18 + floor(60 * random()) END,
            ('{north, east, south, west}'::text[])[1 + floor(4 * random())],
            ('{monthly, yearly}'::text[])[1 + floor(2 * random())] AS plan,
            date '2022-01-01' + (1500 * random())::int AS signed_up,
            round((15 + 70 * random())::numeric, 2) AS monthly_fee,
            floor(5 * random() ^ 2) AS complaints
        FROM generate_series(1, 4000) id) made_up
"""
_STATEMENTS = (
    """
    SELECT version, task, training_rows, epochs_run, metrics->'roc_auc' AS roc_auc
    FROM keras.train('churn', 'customers', target => 'churned')
    """,
    """
    CREATE VIEW churn_risk AS
    SELECT id, keras.predict_proba('pgkeras_demo.churn', c) AS risk FROM customers c
    """,
    "SELECT * FROM churn_risk WHERE id = 7",
    "SELECT feature, importance FROM keras.feature_importance('churn', 'customers') LIMIT 1",
    "SELECT madlib.train_test_split('digits', 'digits', 0.8, separate_output_tables => true)",
    """
    SELECT madlib.training_preprocessor_dl('digits_train', 'digits_packed', 'digit', 'pixels',
        normalizing_const => 16)
    """,
    """
    SELECT madlib.load_keras_model('architectures', '{"class_name": "Sequential", "config": [
        {"class_name": "InputLayer", "config": {"batch_shape": [null, 8, 8]}},
        {"class_name": "Flatten", "config": {}},
        {"class_name": "Dense", "config": {"units": 128, "activation": "relu"}},
        {"class_name": "Dense", "config": {"units": 10, "activation": "softmax"}}]}')
    """,
    """
    SELECT madlib.madlib_keras_fit('digits_packed', 'reader', 'architectures', 1,
        $$loss='categorical_crossentropy', optimizer='Adam(lr=0.005)', metrics=['accuracy']$$,
        'batch_size=32, epochs=4', 5, metrics_compute_frequency => 1)
    """,
    """
    SELECT madlib.madlib_keras_predict('reader', 'digits_test', 'id', 'pixels', 'guesses',
        'response')
    """,
    """
    SELECT round(avg((class_value = digit::text)::int), 4) AS test_accuracy
    FROM guesses JOIN digits_test USING (id)
    """,
)


def demo(dsn: str) -> None:
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS {_SCHEMA} CASCADE; CREATE SCHEMA {_SCHEMA}")
        connection.execute(f"SET search_path = {_SCHEMA}")
        connection.execute(CUSTOMERS)
        print("-- Table customers: 4000 made-up customers")
        _load_digits(connection)
        connection.add_notice_handler(lambda note: print("--", note.message_primary, flush=True))
        for statement in _STATEMENTS:
            print(f"\n{textwrap.dedent(statement).strip()};", flush=True)
            result = connection.execute(statement)
            row = result.fetchone() if result.description else None
            for column, value in zip(result.description or (), row or (), strict=True):
                if value != "":  # what a function without a result gives
                    print(f"-- {column.name}: {value}")
    print(f'\nThe tables are in schema {_SCHEMA}. To look around:\n  psql "{dsn}"')
    print("To stop the server: make down, or pgkeras server stop")


def _load_digits(connection: psycopg.Connection) -> None:
    digits = load_digits()
    connection.execute("CREATE TABLE digits (id integer PRIMARY KEY, pixels real[], digit integer)")
    with connection.cursor().copy("COPY digits FROM STDIN") as copy:
        for number, (image, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
            copy.write_row((number, image.tolist(), int(digit)))
    print(f"-- Table digits: {len(digits.target)} handwritten digits of 8 by 8 pixels")
    print("-- (Alpaydin and Kaynak, UCI, as shipped by scikit-learn)")

CREATE TYPE keras.training_result AS (model text, version integer, promoted boolean, task text,
    training_rows bigint, epochs_run integer, metrics jsonb, seconds double precision);

CREATE FUNCTION keras.train(
    model text, source text = NULL, target text = NULL, features text[] = NULL, exclude text[] = NULL,
    task text = NULL, encoders jsonb = NULL, architecture jsonb = NULL,
    validation_fraction double precision = NULL, validation_source text = NULL,
    epochs integer = NULL, batch_size integer = NULL, optimizer text = NULL, loss text = NULL,
    metrics text[] = NULL, class_weight text = NULL, weight_column text = NULL, seed bigint = NULL,
    warm_start boolean = false, promote text = 'always', device text = 'cpu',
    learning_rate double precision = NULL, patience integer = NULL,
    early_stopping boolean = true, group_column text = NULL, time_column text = NULL,
    test_source text = NULL, channels keras.record_set[] = NULL, tags jsonb = NULL,
    skip_corrupt boolean = NULL, base_model text = NULL, base_layer text = NULL,
    frozen_layers integer = NULL, distribution_rules text = NULL,
    mixed_precision boolean = NULL, components integer = NULL,
    subtract_mean boolean = NULL, algorithm_mode text = NULL,
    extra_components integer = NULL,
    series_columns text[] = NULL, horizon integer = NULL, season_length integer = NULL)
RETURNS keras.training_result
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.training.train import Arguments, train
return train(Arguments(*args))
$$;
COMMENT ON FUNCTION keras.train IS
'Trains a new version of a model to predict target from the other columns of source, which is a
table, a view or a SELECT. Returns the version with its metrics on held-out rows.';

CREATE FUNCTION keras.tune(
    model text, source text = NULL, target text = NULL, space jsonb = NULL, method text = 'tpe',
    trials integer = NULL, time_budget interval = NULL, features text[] = NULL,
    exclude text[] = NULL, task text = NULL, encoders jsonb = NULL, architecture jsonb = NULL,
    validation_fraction double precision = NULL, validation_source text = NULL,
    epochs integer = NULL, batch_size integer = NULL, optimizer text = NULL, loss text = NULL,
    metrics text[] = NULL, class_weight text = NULL, weight_column text = NULL, seed bigint = NULL,
    warm_start boolean = false, promote text = 'always', device text = 'cpu',
    learning_rate double precision = NULL, patience integer = NULL,
    early_stopping boolean = true, group_column text = NULL, time_column text = NULL,
    test_source text = NULL, channels keras.record_set[] = NULL, tags jsonb = NULL,
    skip_corrupt boolean = NULL, base_model text = NULL, base_layer text = NULL,
    frozen_layers integer = NULL, distribution_rules text = NULL,
    mixed_precision boolean = NULL, components integer = NULL)
RETURNS keras.training_result
LANGUAGE plpython3u VOLATILE AS $$
import pgkeras_shim
from pgkeras.api.training.tune import Arguments, tune
return tune(Arguments(*args[:3], *args[7:]), *args[3:7])
$$;
COMMENT ON FUNCTION keras.tune IS
'As train, but tries many settings from space, and stores the one with the lowest validation loss.
method is ''tpe'', ''hyperband'', ''random'' or ''grid''. trials and time_budget bound the search.';

CREATE FUNCTION keras._progress() RETURNS SETOF jsonb
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
import pgkeras_shim
from pgkeras.db.progress import visible_jobs
return visible_jobs()
$$;

CREATE FUNCTION keras._sees_job(database text, role text) RETURNS boolean LANGUAGE sql STABLE
RETURN database = current_database()
    AND EXISTS (SELECT FROM pg_roles WHERE rolname = role AND pg_has_role(oid, 'USAGE'));

CREATE VIEW keras.progress AS
SELECT j.* FROM keras._progress() job, jsonb_to_record(job) AS j(
    pid integer, role text, model text, started_at timestamptz, phase text, rows_read bigint,
    epoch integer, epochs integer, loss double precision, validation_loss double precision,
    trial integer, trials_done integer, best_loss double precision);
COMMENT ON VIEW keras.progress IS 'The running jobs of the caller''s roles, in any connection.';
GRANT SELECT ON keras.progress TO PUBLIC;

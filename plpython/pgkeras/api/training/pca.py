"""keras.train for task 'pca'. The result is a model of one linear layer."""

import json
import time
from dataclasses import replace

import numpy as np

from pgkeras.api.publishing import servable
from pgkeras.api.training.encoded import Labelling
from pgkeras.api.training.options import Options
from pgkeras.api.training.project import Project
from pgkeras.db import engine
from pgkeras.db.versions import NewVersion
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.architecture import parse_architecture
from pgkeras.model.specs import Decomposition, Layout, Servable
from pgkeras.tabular.columns import Column, Form
from pgkeras.tabular.targets import Target, Task
from pgkeras.tabular.wiring import recipe_for

_MOST_REGULAR_WIDTH = 4096  # whose products take 130 MB
_EXTRA_COMPONENTS = 10


def decompose(project: Project, options: Options) -> NewVersion:
    examples, wanted = project.examples, _decomposition(project, options)
    count, shapes = wanted.components, ((examples.encoder.width,),)
    (dataset, *_) = project.encoded.datasets(Labelling(Layout(shapes, ()), (), ()))
    layer = {"class_name": "Dense", "config": {"units": count, "name": "components"}}
    config = json.dumps({"class_name": "Sequential", "config": {"layers": [layer]}})
    architecture = parse_architecture(config, default_shape=shapes[0])
    project.progress.update(phase="training")
    with engine.start_job(engine.Needs(architecture, needs_tensorflow=True, trains=True)) as job:
        signature = job.build(architecture, 0, use_gpu=False)
        axes, origin, shares = job.principal_components(dataset, wanted)
        weights = np.vstack([axes, -origin @ axes]).astype("<f4").tobytes()
        job.set_weights(weights)
        target = Target(
            Column("components", Form.ARRAY, "real[]", (count,)), Task.REGRESSION, count
        )
        recipe = replace(recipe_for(examples.features, [target], shapes, signature), method="pca")
        sample = [examples.encoder(examples.sample[:64])]
        network = Servable(None, architecture, weights)
        recipe, model = servable(job, project.completed(recipe), network, signature, sample)
    digits = len(str(count))
    metrics = {
        f"explained_variance_ratio_{n:0{digits}}": x for n, x in enumerate(shares.tolist(), 1)
    }
    facts = project.facts(signature) | {
        "metrics": {"explained_variance_ratio": float(shares.sum())} | metrics,
        "options": options.shown()
        | {
            "components": count,
            "algorithm_mode": "regular" if wanted.extra is None else "randomized",
        },
        "seconds": time.monotonic() - project.began,
    }
    return NewVersion(recipe, model, facts)


def _decomposition(project: Project, options: Options) -> Decomposition:
    given, examples = options.given, project.examples
    width, count = examples.encoder.width, given.components or 0
    if count > (most := min(width, examples.training_rows)):
        raise PgKerasError(
            f"components must be at most {most}, not {count}",
            f"There are {width} values in each of {examples.training_rows} rows.",
        )
    is_wide = width > _MOST_REGULAR_WIDTH
    if options.algorithm_mode == "regular" and is_wide:
        raise PgKerasError(
            f"the rows have {width} values, and the regular mode takes {_MOST_REGULAR_WIDTH}",
            "Give algorithm_mode => 'randomized'.",
            SqlState.OVER_LIMIT,
        )
    extra = given.extra_components
    extra = max(_EXTRA_COMPONENTS, count) if extra is None or extra < 0 else extra
    origin = None
    if given.subtract_mean is False:
        zeros = np.zeros((1, sum(feature.column.width for feature in examples.features)))
        origin = examples.encoder(zeros)[0].astype(np.float64)
    is_randomized = is_wide or options.algorithm_mode == "randomized"
    return Decomposition(count, extra if is_randomized else None, origin, project.seed)

"""keras.train: one configuration, on one worker or spread over a cluster."""

from pgkeras.api.forecasting.train import train_forecaster
from pgkeras.api.training.channels import with_channels
from pgkeras.api.training.options import Arguments, Options
from pgkeras.api.training.pca import decompose
from pgkeras.api.training.project import Project
from pgkeras.db import spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.machines import default_rules, open_machines
from pgkeras.model.trials import Epoch, News

__all__ = ["Arguments", "train"]


@sql_function(needs="train")
def train(arguments: Arguments) -> spi.Row:
    options = Options(arguments)
    if options.task == "forecast":
        return train_forecaster(options)
    if arguments.channels is not None:
        options = Options(with_channels(arguments, options.needs_target))
    rules = options.given.distribution_rules
    with Project(options) as project:
        machines = project.enter_context(open_machines(rules, options.use_gpu))
        project.read()
        if options.task == "pca":
            return project.publish(decompose(project, options), options.promote != "never")
        session = project.session(options)
        if rules is None and project.outgrows_memory:
            machines = project.enter_context(
                open_machines(default_rules(options.use_gpu), options.use_gpu)
            )

        def hear(news: News) -> None:
            if not isinstance(news, Epoch):
                spi.info(str(news))
                return
            session.history.append(news)
            held_out = news.validation and news.validation.loss
            project.progress.update(epoch=news.number, loss=news.loss, validation_loss=held_out)

        with machines.start_job(session.needs) as job:
            session.inspect(job, project.seed)
            job.start_preparing(session.trial)
            datasets = project.encoded.datasets(session.labelling)
            project.progress.update(phase="training", epoch=0, epochs=session.stopping.epochs)
            job.start_training(None, datasets, hear)
            weights = job.trained().weights
            is_exact = job.converts_to_onnx and not session.trial.architecture.is_mixed
            result = project.measure(job, session, weights) if is_exact else None
        return project.publish(*result or project.measure_anew(session, weights))

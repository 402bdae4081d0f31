"""gpu_configuration and the lists behind it."""

from pgkeras.db import output
from pgkeras.db.boundary import sql_function
from pgkeras.db.machines import ALL_SEGMENTS, Machines, open_machines
from pgkeras.db.names import output_name
from pgkeras.db.output import Field
from pgkeras.errors import PgKerasError, excerpt


@sql_function(needs="predict")
def gpu_configuration(output_table: str | None, source: str | None) -> None:
    if (kind := (source or "tensorflow").lower()) not in ("tensorflow", "nvidia"):
        raise PgKerasError(f'unknown source "{excerpt(source)}"', "Use 'tensorflow' or 'nvidia'.")
    name = output.claim(output_name(output_table, "output_table"))
    with open_machines(ALL_SEGMENTS) as machines:
        found = [(segment.hostname, gpu) for segment, gpus in machines.gpus(kind) for gpu in gpus]
    fields = [
        Field("hostname", "text", [hostname for hostname, _ in found]),
        Field("gpu_descr", "text", [gpu for _, gpu in found]),
    ]
    output.create(name, fields)
    output.insert_columns(name, fields)


@sql_function(needs="predict")
def gpu_info_tensorflow() -> list[str]:
    return Machines().gpus("tensorflow")[0][1]


@sql_function(needs="predict")
def gpu_info_nvidia() -> list[str]:
    return Machines().gpus("nvidia")[0][1]

"""keras.devices."""

from pgkeras.db.boundary import sql_function
from pgkeras.db.machines import ALL_SEGMENTS, open_machines


@sql_function(needs="predict")
def devices() -> list[tuple[int | None, str, str, str]]:
    with open_machines(ALL_SEGMENTS) as machines:
        return [
            (segment.number or None, segment.hostname, *device)
            for segment, gpus in machines.gpus("backend")
            for device in [("cpu", f"cores: {segment.cores}"), *(("gpu", gpu) for gpu in gpus)]
        ]

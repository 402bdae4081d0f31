"""Sets a worker's process up, before TensorFlow reads its environment: `python -m ... FD`."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from pgkeras.engine import linux

linux.die_with_parent()
os.nice(5)
with suppress(OSError):
    Path("/proc/self/oom_score_adj").write_text("1000")
os.environ.update(
    KERAS_BACKEND="tensorflow",
    KERAS_HOME=str(Path.cwd()),
    NO_GCE_CHECK="true",  # no probe for cloud metadata
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    TF_CPP_MIN_LOG_LEVEL="2",
    TF_FORCE_GPU_ALLOW_GROWTH="true",
    XLA_FLAGS="--xla_cpu_prefer_vector_width=512",  # where the processor has such vectors
)
# TensorFlow and Keras import these if they can, which costs half a second.
sys.modules.update(dict.fromkeys(["jax", "pandas", "sklearn"]))  # type: ignore[arg-type]

from pgkeras.engine.worker.serve import serve  # noqa: E402

serve(socket.socket(fileno=int(sys.argv[1])))

"""The case of the cluster, which runs apart, with a server of its own and only loopback."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench.harness import Bench, pack
from bench.ray_cluster import ADDRESS, RayCluster
from bench.searches import fit_many
from pgkeras.cli.server import PrivateServer

EPOCHS = 10


def search(bench):
    """16 configurations of the MLP for 10 epochs on 60,000 images, on nodes of one core."""
    apart = Path(__file__).parents[1] / "scripts/loopback-only.sh"
    command = [apart, sys.executable, "-m", "bench.cluster", str(bench.repeats)]
    times = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    bench.figure("one node", times["one"])
    bench.figure("two nodes", times["two"])
    bench.target("two against one", times["one"] / times["two"], 1.6)


def _measure(bench, cluster):
    for number, core in enumerate(sorted(os.sched_getaffinity(0))[:2], 1):
        cluster.start(number, core=core)
    bench.admin.execute("SELECT keras.configure('cluster', %s)", [ADDRESS])
    source = bench.images("mlp")
    bench.architecture("mlp")
    bench.sql(pack(source))

    def time_on(segments, epochs=EPOCHS):
        bench.sql(f"UPDATE packed_summary SET distribution_rules = '{segments}'")
        return bench.time_sql(*fit_many(epochs), drop=("choices", "many"))

    time_on("{1,2}", 1)  # starts the nodes' engines
    return bench.medians(one=partial(time_on, "{1}"), two=partial(time_on, "{1,2}"))


if __name__ == "__main__":
    with PrivateServer.temporary() as server, RayCluster(server) as cluster:
        print(json.dumps(_measure(Bench(server, int(sys.argv[1])), cluster)))

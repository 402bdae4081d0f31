"""Ray's living nodes as segments."""

from itertools import count

import ray

from pgkeras.model.segments import Segment

_LABEL = "dbid"


def segments() -> list[Segment]:
    """A node without CPUs only lends its connection. A label fixes a node's number."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    nodes.sort(key=lambda node: (node["NodeManagerHostname"], node["NodeID"]))
    labelled: dict[int, str] = {}
    for node in nodes:
        if (label := node["Labels"].get(_LABEL, "")).isdecimal():
            labelled.setdefault(int(label), node["NodeID"])
    numbers = {node_id: number for number, node_id in labelled.items()}
    free = (number for number in count(1) if number not in labelled)
    found = [
        Segment(
            numbers[node["NodeID"]] if node["NodeID"] in numbers else next(free),
            node["NodeID"],
            node["NodeManagerHostname"],
            max(1, int(node["Resources"]["CPU"])),
            int(node["Resources"].get("GPU", 0)),
            int(node["Resources"].get("memory", 0)),
        )
        for node in nodes
    ]
    return sorted(found, key=lambda segment: segment.number)

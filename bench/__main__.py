import argparse

from bench.cases import CASES
from bench.harness import Bench
from pgkeras.cli.server import PrivateServer

parser = argparse.ArgumentParser(prog="make bench")
parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
parser.add_argument("--repeats", type=int, default=3, help="each time is the median of so many")
arguments = parser.parse_args()
if unknown := set(arguments.cases) - set(CASES):
    parser.error(f"no case {', '.join(unknown)}; the cases are {', '.join(CASES)}")

with PrivateServer.temporary() as server:
    print(server.postgres.version)
    bench = Bench(server, arguments.repeats)
    for name in arguments.cases or CASES:
        print(f"\n{name}: {CASES[name].__doc__}", flush=True)
        CASES[name](bench)
bench.finish()

"""Prints figures, and judges those that have a target."""

import sys


class Report:
    def __init__(self):
        self.verdicts = []

    def figure(self, what, value, unit="s"):
        print(f"  {what:<62}{value:9.3f} {unit}", flush=True)

    def target(self, what, value, at_least=None, at_most=None, unit="x"):
        met = value >= at_least if at_most is None else value <= at_most
        bound = f">= {at_least}" if at_most is None else f"<= {at_most}"
        self.verdicts.append(met)
        self.figure(what, value, f"{unit:1}  {'met' if met else 'MISSED'} ({bound})")

    def finish(self):
        print(f"\n{sum(self.verdicts)} of {len(self.verdicts)} targets met")
        sys.exit(not all(self.verdicts))

"""Repeated measurements, and the table that compares them."""
import sys
from collections import defaultdict
from statistics import median


class Figures:
    def __init__(self):
        self.samples = defaultdict(list)
        self.rows = []

    def add(self, name, value):
        print(f"  {name}: {value:.4g}", file=sys.stderr, flush=True)
        self.samples[name].append(value)

    def summary(self, name):
        values = self.samples[name]
        return {"name": name, "median": median(values), "least": min(values), "most": max(values), "runs": len(values)}

    def compare(self, measure, unit, ours, others=(), best=min, at_most=None, at_least=None, or_noise=False):
        """A row for our figure or, given others, for its ratio to the best of them. The bounds are its target."""
        row = {"measure": measure, "unit": unit, "vtrace": self.summary(ours),
               "others": [self.summary(other) for other in others]}
        value, reference = row["vtrace"]["median"], best((other["median"] for other in row["others"]), default=1)
        if others:
            row["ratio"] = value / reference if reference else None
        if at_most is not None or at_least is not None:
            row["target"] = f"<= {at_most}" if at_most is not None else f">= {at_least}"
            row["met"] = value <= at_most * reference if at_most is not None else value >= at_least * reference
        if or_noise:
            row["target"] += ", or inside the noise"
            row["met"] |= value <= row["others"][0]["most"]
        self.rows.append(row)

    def table(self):
        def shown(figure, unit):
            return f"{figure['median']:.4g} {unit} ({figure['least']:.4g} to {figure['most']:.4g})"

        lines = []
        for row in self.rows:
            verdict = f"   target {row['target']}: {'met' if row['met'] else 'MISSED'}" if "target" in row else ""
            ratio = f"   ratio {row['ratio']:.3g}" if row.get("ratio") is not None else ""
            lines.append(f"{row['measure']}{ratio}{verdict}")
            lines += [f"    {figure['name']:<48} {shown(figure, row['unit'])}" for figure in (row["vtrace"],
                                                                                              *row["others"])]
        return "\n".join(lines)

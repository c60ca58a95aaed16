"""Measures vtrace against stock trace-cmd, and against the limits of this machine. Run it with './dev bench'."""
import argparse
import json
from functools import partial

import against_babeltrace
import against_limit
import against_peer
import against_perf
import breadth
import host_cost
import large_host
import many_vms
import page_speed
import readers
import watching
from figures import Figures

PARTS = {"peer": against_peer.measure, "limit": against_limit.measure, "host": host_cost.measure,
         "watch-stalls": watching.stalls, "watch-cost": host_cost.measure_watch, "watch-quiet": watching.quiet,
         "watch-soak": watching.soak,
         "analysis": against_limit.analysis, "report": against_perf.measure, "top": many_vms.measure,
         "page": page_speed.measure, "large-host": large_host.measure, "verbs": breadth.analyzer,
         "packets": breadth.packets, "store": breadth.store,
         "readers": readers.measure, "ctf": against_babeltrace.measure}


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART",
                        help=f"{', '.join(PARTS)}; or watch, for its four. All by default")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--release", help="the Debian release of the KVM lab, for the part peer")
    parser.add_argument("--minutes", type=float, default=60, help="the length of watch-quiet, and of watch-soak")
    arguments = parser.parse_args()
    if "watch" in arguments.parts:
        arguments.parts.remove("watch")
        arguments.parts += [part for part in PARTS if part.startswith("watch-")]
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}")

    kvm_lab = f"kvm-{arguments.release}" if arguments.release else "kvm"
    measures = PARTS | {"peer": partial(against_peer.measure, lab_name=kvm_lab)}
    measures |= {part: partial(PARTS[part], minutes=arguments.minutes) for part in ("watch-quiet", "watch-soak")}
    figures = Figures()
    for part in arguments.parts or PARTS:
        measures[part](figures, arguments.repeats)
    print(json.dumps({"measures": figures.rows}) if arguments.json else figures.table())


if __name__ == "__main__":
    main()

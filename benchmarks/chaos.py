"""Notebooks used as people use them, on real Slurm, while all that can go wrong does.

    python benchmarks/chaos.py [--seed 1] [--events 100] [--sites 1] [--only cell interrupt ...]

No variable may be wrong or lost without cause, no cell may hang or run twice, and nothing may leak.
The seed fixes the kinds of event and, nearly, their order. What each hits also depends on timing.
"""

import argparse
import collections
import json
import multiprocessing
import random
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor

from chaos_events import WEIGHTS, Event, deal, draw
from chaos_oracle import Fault
from chaos_site import Site, settings
from common import QUICK_LAUNCH, Jupyter, site

FAULTS = (
    *("wrong results", "wrong names", "bare NameErrors", "lost variables", "unexplained errors"),
    *("cells that ran twice", "cells that ran late", "hangs"),
    *("held jobs", "leaked jobs", "leaked processes", "leaked files"),
    *("unreadable records", "server errors", "events that broke"),
)


class QuickJupyter(Jupyter):
    launch = QUICK_LAUNCH


def run(seed, events, only, patience, minutes):
    """On a site of its own. Returns the counts of events, outcomes and faults."""
    chance, counts, began = random.Random(seed), collections.Counter(), time.monotonic()
    with site() as (slurm, home), QuickJupyter(home, settings=settings(home)) as jupyter:
        chaos = Site(jupyter, slurm, seed, patience)
        deck = deal(only, events, chance)
        while deck:
            kind = draw(deck, chaos)
            chaos.event_number += 1
            try:
                Event(chaos, random.Random(chance.random())).happen(kind)
            except Exception:
                chaos.report(Fault("events that broke", traceback.format_exc()))
            counts[kind] += 1
            elapsed = time.monotonic() - began
            if chaos.event_number % 25 == 0:
                faults = chaos.faults.total()
                line = f"Seed {seed}: {counts.total()} events, {faults} faults, {elapsed:.0f} s"
                print(line, file=sys.stderr)
            if minutes and elapsed > 60 * minutes:
                break
        chaos.finish()
    return {"events": counts, "outcomes": chaos.outcomes, "faults": chaos.faults}


def main(seed, events, sites, **options):
    began = time.monotonic()
    tally = collections.defaultdict(collections.Counter)
    with ProcessPoolExecutor(sites, multiprocessing.get_context("spawn")) as pool:
        shares = [len(range(index, events, sites)) for index in range(sites)]
        runs = [pool.submit(run, seed + n, share, **options) for n, share in enumerate(shares)]
        for each in runs:
            for part, counts in each.result().items():
                tally[part].update(counts)
    minutes = (time.monotonic() - began) / 60
    summary = {
        "events": dict(tally["events"].most_common()),
        "outcomes": dict(sorted(tally["outcomes"].items())),
        "faults": {**dict.fromkeys(FAULTS, 0), **tally["faults"]},
    }
    print(json.dumps(summary, indent=1))
    print(
        f"{tally['events'].total()} events in {minutes:.1f} min: {tally['faults'].total()} faults"
    )
    return tally["faults"].total()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seed", type=int, default=1, help="of the first site; the next has 1 more"
    )
    parser.add_argument("--events", type=int, default=100, help="for all sites together")
    parser.add_argument("--sites", type=int, default=1, help="how many run side by side")
    parser.add_argument("--only", nargs="+", choices=WEIGHTS, default=list(WEIGHTS), metavar="KIND")
    parser.add_argument("--patience", type=float, default=90, help="seconds that make a hang")
    parser.add_argument("--minutes", type=float, help="begin no event after so long")
    sys.exit(bool(main(**vars(parser.parse_args()))))

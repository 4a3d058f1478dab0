"""Runs a seeded property for some time, and prints a small case of each kind of failure.

A case has `failure()`, which returns a `Failure` or None, and `smaller()`, which yields simpler cases. For the report
it has `script()`, a `kind`, and the `outcome` of a run that did not fail.
"""

import faulthandler
import runpy
import tempfile
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Failure(NamedTuple):
    what: str
    detail: str


def raised(error):
    """An exception as a failure, named by its type and by the innermost line of fitgraph behind it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "fitgraph" in Path(frame.filename).parts]
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return Failure(f"{type(error).__name__}{place}", f"{error!s:.300}")


@contextmanager
def names_in(source):
    """The globals of a script, which runs from a file so that fitgraph can read its functions."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "case.py")).write_text(source, encoding="utf-8")
        yield runpy.run_path(str(path))


def shrunk(case, failure):
    """A case that still fails, and that nothing smaller does."""
    for smaller in case.smaller():
        if found := smaller.failure():
            return shrunk(smaller, found)
    return case, failure


def report(case, failure):
    return f"{failure.what} in {case.kind}: {failure.detail}\n{case.script()}"


def main(case_of, seconds, first="0"):
    faulthandler.enable()
    seed, kinds, outcomes, end = int(first), Counter(), Counter(), time.process_time() + float(seconds)
    while time.process_time() < end:
        faulthandler.dump_traceback_later(300, exit=True)
        failure = (case := case_of(seed)).failure()
        outcomes["failed" if failure else case.outcome] += 1
        if failure:
            case, failure = shrunk(case, failure)
            # An exception is known by its place.
            kinds[kind := failure.what if " at " in failure.what else f"{failure.what} in {case.kind}"] += 1
            if kinds[kind] == 1:
                print(f"\nseed {seed}: {report(case, failure)}", flush=True)
        seed += 1
    faulthandler.cancel_dump_traceback_later()
    print(f"\nseeds {first} to {seed - 1}: {dict(outcomes)}, {len(kinds)} kinds of failure")
    for kind, count in kinds.most_common():
        print(f"{count:5} {kind}")
    return bool(kinds)

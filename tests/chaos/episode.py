"""A seeded series of faults on one new store, which ends with a comparison of every value.

The seed fixes the faults and the writes. It does not fix how threads interleave.
"""

import time
from collections import defaultdict

from tests.chaos.faults import FAULTS, FULL_DISK, KILL_AS_IT_STARTS
from tests.chaos.rig import Rig


class Tally:
    def __init__(self):
        self.recoveries = defaultdict(list)
        """By fault and route: the seconds from its end until a reader saw a later transaction."""
        self.reads = 0


def possible_faults(servers, route, named=""):
    return [
        fault
        for fault in FAULTS
        if route in fault.routes and named in fault.name
        if servers.small_disk or fault is not FULL_DISK
    ]


def draw_faults(chance, possible, count):
    first = [KILL_AS_IT_STARTS] * (KILL_AS_IT_STARTS in possible)
    return first + chance.choices(possible, [f.weight for f in possible], k=count - len(first))


def run_episode(servers, route, seed, faults, tally, without_recovery=False):
    names = []
    with Rig(servers, route, seed, without_recovery).running() as rig:
        for fault in faults:
            if not names and fault is not KILL_AS_IT_STARTS:
                rig.await_fresh_read()
            names.append(fault.name)
            try:
                fault.inject(rig)
                ended = time.monotonic()
                rig.await_fresh_read()
            except BaseException as error:
                error.add_note(f"Seed {seed}, {route}. The latest faults: {names[-4:]}")
                raise
            tally.recoveries[fault.name, route].append(time.monotonic() - ended)
        rig.await_equality()
        if rig.witness.failure:
            raise rig.witness.failure
        tally.reads += rig.witness.reads

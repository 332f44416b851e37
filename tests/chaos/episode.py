"""A seeded series of faults on one new store, which ends with a comparison of every value.

The seed fixes the faults and the writes. It does not fix how threads interleave.
"""

import math
import time
from collections import defaultdict
from itertools import pairwise

from tests.chaos.faults import FAULTS, FULL_DISK, KILL_AS_IT_STARTS
from tests.chaos.rig import Rig


class Tally:
    def __init__(self, deadline=math.inf):
        self._deadline = deadline
        self.recoveries = defaultdict(list)
        """By fault: the seconds from its end until a reader saw a later transaction.

        None where the next fault did not wait for that.
        """
        self.reads = 0

    def has_time(self):
        return time.monotonic() < self._deadline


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
    with Rig(servers, route, seed, without_recovery).running() as rig:
        names = []
        try:
            for fault, following in pairwise([*faults, None]):
                if not tally.has_time():
                    break
                if not names and fault is not KILL_AS_IT_STARTS:
                    rig.await_fresh_read()
                names.append(fault.name)
                fault.inject(rig)
                ended = time.monotonic()
                if len(names) > 1 and _may_overlap(fault, following) and rig.chance.random() < 0.7:
                    tally.recoveries[fault.name].append(None)
                else:
                    rig.await_fresh_read()
                    tally.recoveries[fault.name].append(round(time.monotonic() - ended, 2))
            rig.await_equality()
            if rig.witness.failure:
                raise rig.witness.failure
        except BaseException as error:
            error.add_note(f"Seed {seed}, {route}. The latest faults: {names[-4:]}")
            raise
        tally.reads += rig.witness.reads


def _may_overlap(fault, following):
    """The first has surely taken effect, and the second needs a sync that is at work again."""
    return (
        fault.name.startswith(("kill -9", "a step fails"))
        and following is not None
        and following.name.startswith(("kill -9 at:", "a step fails", "flipped bit"))
    )

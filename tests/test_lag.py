"""The lag and its stages, on a clock that the test moves."""

import pytest
from pytest import approx

from binhouse.watch.lag import LagMeter, Role
from changes.messages import Commit

SKEWS = [0, 3600, -3600, 7, -7]


class Route:
    """An applier whose clock is `skew` ahead of capture's."""

    def __init__(self, skew=0, role=Role.APPLY):
        self.now, self.skew, self.version = 1e9, skew, 0
        self.meter = LagMeter(role, lambda: self.now + skew)
        self.meter.opened(None)

    def send(self, behind=0.0):
        self.version += 1
        return Commit(self.version, "", {}, self.now - behind, sent=self.now)

    def take(self, commit):
        self.meter.read(commit)
        self.meter.durable(commit)

    def idle(self, seconds):
        for _ in range(4 * seconds):
            self.now += 0.25
            self.meter.read_all()

    def warm_up(self):
        for _ in range(3):
            self.idle(1)
            self.take(self.send())
        return self

    def assert_lag(self, **stages):
        lag = self.meter.lag()
        assert lag.total == approx(sum(stages.values()), abs=1)
        assert lag.stages == approx(dict.fromkeys(lag.stages, 0) | stages, abs=1)


@pytest.mark.parametrize("skew", SKEWS)
class TestWhateverTheSkew:
    def test_an_idle_route_has_none(self, skew):
        Route(skew).warm_up().assert_lag()

    def test_a_silent_capture(self, skew):
        route = Route(skew).warm_up()
        route.idle(60)
        route.assert_lag(capture=60)

    def test_a_capture_that_is_behind(self, skew):
        route = Route(skew).warm_up()
        route.take(route.send(behind=500))
        route.assert_lag(capture=500)

    def test_a_silent_broker(self, skew):
        route = Route(skew).warm_up()
        route.now += 60
        route.assert_lag(kafka=60)

    def test_a_stuck_target(self, skew):
        route = Route(skew).warm_up()
        for _ in range(60):
            route.meter.read(route.send())
            route.idle(1)
        route.assert_lag(apply=60)

    def test_a_backlog_is_not_taken_for_skew(self, skew):
        """The applier was frozen just as the broker told it that there was no more."""
        route = Route(skew).warm_up()
        old = route.send()
        route.now += 600
        route.meter.read_all()
        route.take(old)
        route.assert_lag(kafka=600)


def test_a_backlog_at_the_start_is_not_hidden_by_a_fast_capture_clock():
    route = Route(skew=-3600)
    old = route.send()
    route.now += 600
    route.meter.saw(route.send())
    route.take(old)
    route.assert_lag(kafka=600)


def test_a_step_of_the_capture_clock_is_followed():
    route = Route().warm_up()
    for step in 100, -300:
        route.idle(1)
        route.version += 1
        route.take(Commit(route.version, "", {}, route.now + step, sent=route.now + step))
        route.assert_lag()


@pytest.mark.parametrize(("at_source", "stage"), [(True, "capture"), (False, "apply")])
def test_retries_are_laid_to_the_side_that_fails(at_source, stage):
    route = Route(role=Role.DIRECT)
    stored = route.send()
    route.take(stored)
    route.now += 1000
    route.take(route.send())  # An idle commit, which the store does not write.
    for _ in range(30):
        route.meter.failed(at_source)
        route.now += 2
        route.meter.opening()
        route.meter.opened(stored)
        route.meter.durable(stored)
    route.assert_lag(**{stage: 60})
    route.take(route.send())
    route.assert_lag()

import threading

from extender.errors import ApiError
from extender.loops import Runner
from tests.unit.fakes import FakeClock


def run(outcomes, interval=10):
    """Runs one round for each outcome, which is an error to raise or the value to return."""
    clock, left = FakeClock(), list(outcomes)
    runner = Runner(clock)

    def step():
        outcome = left.pop(0)
        if not left:
            runner.stop()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    runner.add("test", step, interval)
    runner.run(runner.loops[0])
    return runner.loops[0], clock


def test_a_round_may_choose_the_pause_after_it():
    loop, clock = run([None, 3, None])
    assert (clock.sleeps, loop.errors, loop.last_success) == ([10, 3, 10], 0, clock.timestamp() - 10)


def test_failures_back_off_up_to_a_bound_and_a_success_resets_that():
    loop, clock = run([*[ApiError("down")] * 8, None, ApiError("down")], interval=0)
    bounds = [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 4, 4, 0, 0.1]
    assert [bound / 2 <= pause <= bound for pause, bound in zip(clock.sleeps, bounds, strict=True)] == [
        True
    ] * 10
    assert loop.errors == 9


def test_a_bug_is_logged_with_its_traceback_and_does_not_end_the_loop(caplog):
    loop, _ = run([KeyError("bug"), ApiError("down")])
    assert [(each.message, bool(each.exc_info)) for each in caplog.records] == [
        ("test: 'bug'", True),
        ("test: down", False),
    ]
    assert loop.last_success == 0


def test_a_stop_ends_a_loop_in_the_middle_of_its_pause():
    runner, ran = Runner(), threading.Event()
    runner.add("sleeper", ran.set, interval=3600)
    runner.start()
    assert ran.wait(30)
    (thread,) = (each for each in threading.enumerate() if each.name == "sleeper")
    runner.stop()
    thread.join(30)
    assert not thread.is_alive()

import json
from contextlib import suppress

import pytest

from extender.errors import ApiError, ExpiredError, NoAnswerError, NotReadyError
from extender.settings import Settings
from extender.sources.reflector import Reflector
from extender.sources.resources import CUSTOM_NODE_RESOURCES, PODS
from extender.state.cluster import ClusterState
from tests.builders import pod
from tests.unit.fakes import FakeClock


def version(name, number, **rest):
    tree = pod(name, 1, on="node", **rest)
    tree["metadata"] |= {"uid": name, "resourceVersion": str(number)}
    return tree


def page(number, *names, token=""):
    return {
        "metadata": {"resourceVersion": str(number), "continue": token},
        "items": [version(each, 1) for each in names],
    }


def event(kind, tree):
    return {"type": kind, "object": tree}


class Story:
    """An API server that gives these answers in turn: a dict to a list, a list of events to a watch."""

    def __init__(self, *answers, resource=PODS):
        self.answers, self.calls, self.clock, self.served = list(answers), [], FakeClock(), False
        self.server_version = 1000
        self.state = ClusterState(Settings(), self.clock)
        self.state.freshness.expect(resource.plural)
        self.step = Reflector(resource, self.state, self, Settings()).step

    def _next(self):
        if isinstance(answer := self.answers.pop(0), Exception):
            raise answer
        return answer

    def serves(self, group_path, plural):
        return self.served

    def current_version(self, path):
        return str(self.server_version)

    def list(self, group_path, plural, query):
        self.calls.append(f"list {query['continue']}".strip())
        return json.dumps(self._next()).encode()

    def watch(self, group_path, plural, query, seconds):
        self.calls.append(f"watch from {query['resourceVersion']} for {seconds} s")
        for each in self._next():
            if each == "hang up":
                return
            yield json.dumps(each).encode()
        self.clock.seconds += seconds

    def pods(self):
        return sorted(self.state.ledger.pod_uids())


def test_it_lists_every_page_and_then_resumes_from_the_last_event_or_bookmark():
    events = [
        event("ADDED", version("c", 6)),
        event("DELETED", version("a", 7)),
        event("MODIFIED", version("b", 8, status={"phase": "Succeeded"})),
        event("BOOKMARK", {"metadata": {"resourceVersion": "9"}}),
    ]
    story = Story(page(5, "a", token="more"), page(5, "b"), events, [])
    story.step()
    story.step()
    assert story.calls == ["list", "list more", "watch from 5 for 10 s", "watch from 9 for 10 s"]
    assert story.pods() == ["c"]


@pytest.mark.parametrize(
    "failure",
    [ExpiredError("410"), [event("ERROR", {"code": 410, "message": "too old"})], [{"type": 7}]],
    ids=["410", "an ERROR event", "an unreadable event"],
)
def test_a_watch_that_cannot_resume_is_followed_by_a_list_that_finds_what_it_missed(failure):
    story = Story(page(5, "a", "b"), failure, page(9, "b", "c"), [])
    with pytest.raises(ApiError, match="will list again"):
        story.step()
    story.step()
    assert (story.calls[2:], story.pods()) == (["list", "watch from 9 for 1 s"], ["b", "c"])


@pytest.mark.parametrize("failure", [NoAnswerError("reset"), ApiError("500"), ["hang up"]], ids=str)
def test_any_other_failure_is_followed_by_a_short_watch_from_the_same_place(failure):
    story = Story(page(5, "a"), failure, [], [])
    with pytest.raises(ApiError, match="will watch again"):
        story.step()
    story.step()
    story.step()
    assert story.calls[2:] == ["watch from 5 for 1 s", "watch from 5 for 10 s"]


def test_a_list_that_fails_halfway_drops_nothing_and_is_not_taken_for_synced():
    story = Story(page(5, "a", token="more"), ExpiredError("the token expired"), page(6, "b"), [])
    with pytest.raises(ApiError):
        story.step()
    with pytest.raises(NotReadyError, match=r"not synced.*the token expired"):
        story.state.freshness.require()
    story.step()
    assert (story.pods(), story.state.freshness.trouble()) == (["b"], None)


def test_quiet_watches_keep_the_state_fresh_and_failing_ones_do_not():
    story = Story(page(5), *[[]] * 5, NoAnswerError("timed out"))
    for _ in range(5):
        story.step()
    assert (story.clock.seconds, story.state.freshness.trouble()) == (50, None)
    with pytest.raises(ApiError):
        story.step()
    story.clock.seconds += 31
    assert story.state.freshness.trouble() == "stale: nothing heard of pods for over 30 s (timed out)"


def test_a_missing_crd_counts_as_an_empty_list_until_it_appears():
    story = Story(page(5), [], resource=CUSTOM_NODE_RESOURCES)
    assert (story.step(), story.calls, story.state.freshness.trouble()) == (2, [], None)
    story.served = True
    story.step()
    assert story.calls == ["list", "watch from 5 for 10 s"]


def test_a_version_that_went_back_stops_decisions_until_all_is_listed_again():
    story = Story(page(500, "a"), [], NoAnswerError("slow"), page(7, "b"), [])
    story.step()
    story.server_version = 7
    with pytest.raises(ApiError):
        story.step()
    assert "not synced" in story.state.freshness.trouble()
    story.step()
    assert (story.pods(), story.state.freshness.trouble()) == (["b"], None)


def test_after_an_outage_nothing_is_written_before_the_version_is_checked_and_all_is_listed_again():
    story = Story(page(5, "a"), NoAnswerError("reset"), NoAnswerError("refused"), page(9, "b"), [])
    writable = []
    for _ in range(3):
        with suppress(ApiError):
            story.step()
        writable.append(not story.state.freshness.trouble_for_writing())
    assert (writable, story.pods()) == ([True, False, True], ["b"])

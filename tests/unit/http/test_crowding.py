import socket
from contextlib import ExitStack

import pytest

from extender.http.crowding import Crowding


class Client:
    def __init__(self, stack):
        self.sock, self._peer = map(stack.enter_context, socket.socketpair())
        self._peer.setblocking(False)

    def is_cut_off(self):
        try:
            return self._peer.recv(1) == b""
        except BlockingIOError:
            return False


@pytest.fixture
def clients():
    with ExitStack() as stack:
        yield [Client(stack) for _ in range(4)]


def test_the_longest_wait_goes_first_and_never_a_request_that_is_being_answered(clients):
    crowding = Crowding(3)
    for client in clients[:3]:
        crowding.wait_for(client)
    with crowding.upload(clients[0], 100):
        pass
    crowding.wait_for(clients[3])
    assert [each.is_cut_off() for each in clients] == [False, True, False, False]


def test_uploads_are_cut_off_only_for_the_bytes_that_have_come(clients):
    with ExitStack() as stack:
        crowding = Crowding(9)
        sent = [stack.enter_context(crowding.upload(client, 100)) for client in clients]
        for make_room in sent:
            make_room(25)
        assert not any(each.is_cut_off() for each in clients)
        sent[3](1)
        assert [each.is_cut_off() for each in clients] == [True, False, False, False]

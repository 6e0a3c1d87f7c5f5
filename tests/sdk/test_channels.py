import sys

import pytest

from hilgate_sdk import Deadline, Expired
from hilgate_sdk.channels import Channel, endpoint_key, split_address
from hilgate_sdk.processes import Child


@pytest.fixture
def channel_to():
    started = []

    def start(script):
        child = Child([sys.executable, "-IS", "-c", f"import sys, time; {script}"])
        started.append((child, Channel.to_child(child)))
        return started[-1][1]

    yield start
    for child, channel in started:
        channel.close()
        child.end(0)


def test_a_tool_that_does_not_read_cannot_block_us(channel_to):
    channel = channel_to("time.sleep(600)")
    channel.send(bytes(1 << 22))
    with pytest.raises(Expired):
        channel.receive(Deadline(0.05), "The tool")


def test_all_is_delivered_before_the_end_is(channel_to):
    channel = channel_to("sys.stdout.buffer.write(sys.stdin.buffer.read(1 << 20))")
    channel.send(sent := bytes(range(256)) * 4096)
    received = b""
    while len(received) < len(sent):
        received += channel.receive(Deadline(60), "The tool")
    assert received == sent
    for _again in range(2):
        with pytest.raises(EOFError):
            channel.receive(Deadline(60), "The tool")


def test_every_name_of_this_machine_has_one_key():
    addresses = ("localhost:3333", "LOCALHOST:3333", "127.0.0.1:3333", "[::1]:3333")
    assert {endpoint_key(*split_address(each)) for each in addresses} == {"tcp:localhost:3333"}

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_labgrid.telnet import Decoder, escape

SPEED = b"\xff\xfa\x2c\x65\x00\xff\xff\xf0\x00\xff\xf0"
COMMANDS = [SPEED, b"\xff\xfb\x01", b"\xff\xfd\x00", b"\xff\xf1", b"\xff\xfa\x2c\x6b\x00\xff\xf0"]
DATA = st.lists(st.sampled_from(b"\xff\xfa\xf0\xfb\r\n\0a")).map(bytes)


@given(st.lists(st.tuples(DATA, st.sampled_from(COMMANDS))), st.integers(1, 9))
def test_data_does_not_depend_on_the_chunks(parts, size):
    stream, decoder = b"".join(escape(data) + command for data, command in parts), Decoder()
    fed = [decoder.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
    commands = [command for _, command in parts]
    assert b"".join(data for data, _ in fed) == b"".join(data for data, _ in parts)
    assert decoder.speed_answers == commands.count(SPEED)
    assert b"".join(reply for _, reply in fed) == b"\xff\xfe\x01" * commands.count(b"\xff\xfb\x01")


def test_a_command_without_end_is_refused():
    with pytest.raises(ConnectionError, match="RFC 2217"):
        Decoder().feed(b"\xff\xfa" + bytes(5000))

"""Data on its way to a board."""

import random
from zlib import crc32

from rowcast_tools.device.connection import connect


def test_any_bytes_arrive_and_few_are_added(new_board):
    board, noise = new_board(), random.Random(0).randbytes(30_000)
    with connect(board.port) as connection:
        connection.require("receiver", "storage")
        for data, most in ((b"\3", 7), (bytes(range(6)) * 500, 4100), (noise, 31_300)):
            size = len(data)
            source = f"b = bytearray({size}); Receiver({size}, 9000).readinto(b); print(crc32(b))"
            before = board.received
            assert int(connection.feed(source, data, 9000)) == crc32(data)
            assert board.received - before < most + 2 * len(source)

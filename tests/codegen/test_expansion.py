"""The pass that inlines kernels, and the shim that runs their source."""

import pytest

from rowcast import shim, viper
from rowcast.viper import ptr8, ptr32, registers, unrolled
from rowcast_tools.codegen.expansion import SubsetError, inline, tidy, tree
from rowcast_tools.codegen.viper.source import viper_module


@viper.viper
def doubled(value, times):
    for _ in unrolled(times):
        value += value
    return value


@viper.viper
def swaps(address):
    cells = registers(2)
    cells[0] = ptr8(address)[0]
    cells[1] = ptr8(address)[1]
    for _ in range(ptr8(address)[2]):
        kept = cells[0]
        cells[0] = cells[1]
        cells[1] = kept
    return doubled(cells[0], 3) + doubled(5, 2)


@viper.viper
def uses_a_float(address):
    count = ptr8(address)[0]
    return count / 2


@viper.viper
def returns_from_a_loop(address):
    while address:
        return 1


@viper.viper
def uses_a_name_from_one_branch(address):
    if address:
        found = 1
    return found


def run_expanded(function, memory):
    names = {"ptr8": lambda value: memory if value is memory else Cast(value, memory)}
    names["int"] = lambda value: value.value if isinstance(value, Cast) else 0
    source = viper_module(tidy(inline(function, {})))
    exec(source.replace("@micropython.viper", ""), names)
    return names["run"](memory)


class Cast:
    def __init__(self, value, memory):
        self.value, self.memory = value, memory

    def __getitem__(self, index):
        return self.memory[self.value + index]


@pytest.mark.parametrize(("rounds", "expected"), [(0, 76), (1, 92), (2, 76)])
def test_a_value_outlives_the_register_it_came_from(rounds, expected):
    assert run_expanded(swaps, bytes([7, 9, rounds])) == expected


def test_constants_fold_away():
    (only,) = tidy(inline(doubled, {}, value=3, times=4)).body
    assert isinstance(only, tree.Return)
    assert only.operands == (48,)


@pytest.mark.parametrize(
    ("function", "line", "problem"),
    [
        (uses_a_float, 3, "unsupported operator"),
        (returns_from_a_loop, 2, "cannot hold a return"),
        (uses_a_name_from_one_branch, 4, "not defined on every path"),
    ],
)
def test_source_outside_the_subset_is_refused_with_its_line(function, line, problem):
    place = f"test_expansion.py, line {function.__code__.co_firstlineno + line}:"
    with pytest.raises(SubsetError, match=f"{place}.*{problem}"):
        inline(function, {})


def test_the_shim_wraps_at_32_bits():
    shim.Engine(None, {"kernels": []})
    assert doubled(0x3000_0000, 2) == -0x4000_0000


def test_the_shim_refuses_stray_accesses(monkeypatch):
    monkeypatch.setattr(viper, "BUFFERS", {0: memoryview(bytearray(8))})
    ptr32(4)[0] = -2
    assert (ptr32(0)[1], ptr8(0)[7]) == (-2, 255)
    for pointer, index in [(ptr8(0), 8), (ptr8(0), -1), (ptr32(2), 0), (ptr32(8), 0)]:
        with pytest.raises(IndexError):
            pointer[index]

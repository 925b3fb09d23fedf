"""Each instruction form means, to an independent disassembler, what its table says."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from rowcast_tools import load_board
from rowcast_tools.codegen.expansion.tree import wrap
from rowcast_tools.codegen.native.backend import NativeBackend, Style
from rowcast_tools.compiler import pipeline as compiler
from rowcast_tools.emulator import processor
from rowcast_tools.targets.cores import CORES, native_core
from rowcast_tools.targets.isa import xtensa
from rowcast_tools.targets.isa.forms import modified_immediates
from rowcast_tools.targets.timings import TIMINGS
from support.bundles import assert_layers_match
from support.qemu_xtensa import QemuCore, WithoutMulsh
from support.random_layers import image
from support.random_models import EDGE_MODELS, random_model

FORMS = [
    pytest.param(core, name, form, id=f"{core} {name} {form.text}")
    for core in ("cortex-m0plus", "cortex-m3", "cortex-m4", "rv32imc")
    for name, forms in native_core(core).isa.forms.items()
    for form in forms
]
# The disassembler's other names for one instruction.
ALIASES = {
    r"addi (\w+), zero, (.*)": r"li \1, \2",
    r"xori (\w+, \w+), -1": r"not \1",
    r"jal ra, (.*)": r"jal \1",
    r"lsls? (\w+, \w+), 0": r"movs \1",
}


def normalised(text):
    def decimal(number):
        return str(wrap(int(number[0], 0)))

    text = re.sub(r"(?<!\w)-?(0x[0-9a-f]+|\d+)", decimal, " ".join(text.replace("#", "").split()))
    for pattern, alias in ALIASES.items():
        text = re.sub(f"^{pattern}$", alias, text)
    return text


def samples(isa, form, rng):
    """Operands that fit the form, with each bit of each field both set and clear."""
    numbers = [sign * (1 << bit) - less for bit in range(23) for sign in (1, -1) for less in (0, 1)]
    numbers += rng.sample(sorted(modified_immediates()), 40) + rng.sample(range(1, 256), 20)
    for number in filter(None, numbers):
        for _ in range(20):
            registers = dict(zip("deabc", rng.sample(isa.registers, 5), strict=True))
            if "D" in form.masks or form.masks.get("b") == 7 or form.masks.get("d") == 7:
                registers = dict(zip("deabc", rng.sample(isa.registers[:8], 5), strict=True))
            operands = {**registers, "i": number, "t": number}
            operands = {key: value for key, value in operands.items() if key in form.operands}
            if (word := form.encode(operands)) is not None:
                yield operands, isa.to_bytes(word, form.bits)
                break


@pytest.mark.parametrize(("core", "name", "form"), FORMS)
def test_capstone_reads_each_form_as_its_text(core, name, form):
    isa = native_core(core).isa
    disassembler = TIMINGS[CORES[core].timings].disassembler()
    encoded = list(samples(isa, form, random.Random(0)))
    assert encoded
    for operands, code in encoded:
        shown = {
            key: isa.register_names[value] if key in "deabc" else value
            for key, value in operands.items()
        }
        shown |= {"n": -operands.get("i", 0), "t": operands.get("t", 0) + isa.branch_origin}
        ((_, size, mnemonic, rest),) = disassembler.disasm_lite(code, 0)
        assert (size, normalised(f"{mnemonic} {rest}")) == (
            len(code),
            normalised(form.text.format(**shown)),
        )


def test_a_cortex_m3_has_no_dsp_instruction():
    def needing_dsp(core):
        forms = native_core(core).isa.forms
        pattern = r"sm(mul|mla|uad|lad|ul[bt]|la[bt])|.xtb16"
        return {name for name in forms if any(re.match(pattern, form.text) for form in forms[name])}

    assert needing_dsp("cortex-m4") >= {"dot+", "high", "even_bytes"}
    assert not needing_dsp("cortex-m3")


def long_sums(width):
    """A layer whose sums pass 2**23, and so need the top of the MAC16's 40 bits."""
    weights = np.repeat(np.array([127, -128, 90], np.int8), 600).reshape(3, 1, 1, 600)
    return image(2, width, 600).conv(weights, weight_scale=0.01, quantization=(20.0, 0))


def test_qemu_runs_xtensa_code_exactly_and_reads_it_as_we_do(tmp_path, monkeypatch):
    cores, seen = [], set()
    native = replace(native_core("xtensa"), isa=WithoutMulsh(guards_psram=True))
    # It is a core of its own, since code that is made for the real one is cached for other tests.
    monkeypatch.setitem(CORES, "xtensa-qemu", replace(CORES["xtensa"], native=native))
    monkeypatch.setattr(
        processor,
        "XtensaCore",
        lambda base, isa: cores.append(QemuCore(base, tmp_path)) or cores[-1],
    )
    board = replace(load_board("esp32"), core="xtensa-qemu", heap_bytes=1 << 22)
    models = [random_model(seed) for seed in range(9)] + [make() for make in EDGE_MODELS.values()][
        ::8
    ]
    models += [long_sums(width).to_bytes() for width in (1, 3)]
    styles = [list(Style)[number % len(Style)] for number in range(len(models) - 2)]
    for model, style in zip(models, styles + [Style.SPECIALISED] * 2, strict=True):
        backend = NativeBackend("xtensa-qemu", style)
        monkeypatch.setattr(compiler, "backends_for", lambda *_, backend=backend: [backend])
        assert_layers_match(tmp_path, model, inputs=2, board=board)
        core = cores.pop()
        core.close()
        for address, text in core.disassembly().items():
            ours = xtensa.decode(core.read(address, 3), address, native.isa)
            assert normalised(text) == normalised(ours.text)
            seen.add(ours.text.split()[0])
    forms = (form for forms in native.isa.forms.values() for form in forms)
    assert {form.text.split()[0] for form in forms} - seen <= {"mulsh", "nop"}

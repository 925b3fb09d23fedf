"""An Xtensa core that is QEMU's, as a check on our encodings and on our own interpreter.

QEMU runs a tiny Linux program that shares its memory with us. For each byte on its stdin, it
calls the function that a mailbox names, and answers with a byte.
"""

import mmap
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from rowcast_tools.emulator.core import PAGE, Core, Fault
from rowcast_tools.targets.isa.xtensa import Xtensa
from rowcast_tools.targets.isa.xtensa_mac16 import XtensaMac16
from support.prerequisites import missing

CPU = "dc233c"  # it has register windows, and all else that we use of the ESP32 but MULSH
_MEMORY_BYTES = 16 << 20
_PROGRAM_AT, _HEADER_BYTES = 0x40_0000, 84
_READ, _WRITE, _MAP, _EXIT = 12, 13, 80, 118
_SHARED_AND_FIXED, _ANY_ACCESS = 0x11, 7
_SYSCALL, _CALL4_NEXT_WORD = b"\x00\x50\x00", b"\x15\x00\x00\x00"
# Within one translated block, QEMU multiplies by what m0 to m3 held before they were loaded.
_ONE_AT_A_TIME = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}  # its old and new names
_ISA = Xtensa()


class WithoutMulsh(XtensaMac16):
    """No core of QEMU's has MULSH, so each is spelt out. All other code stays as it ships."""

    SCRATCH = 32  # bytes at the bottom of each frame

    def frame(self, spill_bytes, outermost):
        return super().frame(spill_bytes + self.SCRATCH, outermost)

    def operate(self, name, operands):
        if name in ("spill", "reload"):
            operands = {**operands, "i": operands["i"] + self.SCRATCH}
        if name != "high":
            return super().operate(name, operands)
        result = operands["d"]
        left, right = [register for register in (2, 3, 4) if register != result][:2]
        code = []

        def store(register, offset):
            code.append(self.emit("store4", a=1, b=register, i=offset))

        def load(kind, register, offset):
            code.append(self.emit(kind, d=register, a=1, i=offset))

        def add(kind, offset):
            load(kind, left, offset)
            code.append(self.emit("+", d=result, a=result, b=left))

        def multiply(*offsets):
            for register, offset in zip((left, right), offsets, strict=True):
                load("load2s" if offset % 4 else "load2", register, offset)
            code.append(self.emit("*", d=result, a=left, b=right))

        for index, register in enumerate((operands["a"], operands["b"], left, right)):
            store(register, 4 * index)
        # Long multiplication by halves. Each partial sum is parked, and read back by halves.
        multiply(0, 4)
        store(result, 16)
        multiply(2, 4)
        add("load2", 18)
        store(result, 16)
        multiply(0, 6)
        add("load2", 16)
        store(result, 20)
        multiply(2, 6)
        add("load2s", 18)
        add("load2s", 22)
        load("load4", left, 8)
        load("load4", right, 12)
        return b"".join(code)


def _system_call(number, *arguments):
    pairs = zip((2, 6, 3, 4, 5, 8, 9), (number, *arguments), strict=False)
    return b"".join(_ISA.constant(*pair) for pair in pairs) + _SYSCALL


def _program(mailbox, descriptor):
    setup = _CALL4_NEXT_WORD + _ISA.emit("enter", i=64)
    setup += _system_call(
        _MAP, mailbox, _MEMORY_BYTES, _ANY_ACCESS, _SHARED_AND_FIXED, descriptor, 0
    )
    leave = _system_call(_EXIT, 0)
    loop = _system_call(_READ, 0, mailbox + 32, 1)
    loop += _ISA.emit("if!=0", a=2, t=len(leave) - 1) + leave + _ISA.constant(7, mailbox)
    for word, register in enumerate((8, *_ISA.arguments)):
        loop += _ISA.emit("load4", d=register, a=7, i=4 * word)
    loop += _ISA.emit("call_pointer", a=8) + _ISA.emit("store4", a=7, b=10, i=0)
    loop += _system_call(_WRITE, 1, mailbox + 32, 1)
    code = setup + loop + _ISA.emit("jump", t=-len(loop) - 4)
    size = _HEADER_BYTES + len(code)
    header = struct.pack(
        "<16s2H5I6H", b"\x7fELF\1\1\1", 2, 94, 1, _PROGRAM_AT + _HEADER_BYTES, 52, 0, 0,
        52, 32, 1, 0, 0, 0,
    )  # fmt: skip
    return header + struct.pack("<8I", 1, 0, _PROGRAM_AT, _PROGRAM_AT, size, size, 5, PAGE) + code


class QemuCore(Core):
    identity = b"".join(_ISA.frame(0, outermost=False))

    def __init__(self, base, folder):
        super().__init__()
        qemu = shutil.which("qemu-xtensa") or missing("qemu-xtensa", "install Debian's qemu-user")
        self._mailbox = base - PAGE
        folder = Path(tempfile.mkdtemp(dir=folder))
        self._log, program = folder / "translated.log", folder / "server"
        with open(folder / "memory", "w+b") as file:
            file.truncate(_MEMORY_BYTES)
            self._memory = mmap.mmap(file.fileno(), 0)
            program.write_bytes(_program(self._mailbox, file.fileno()))
            program.chmod(0o755)
            self._process = subprocess.Popen(
                [qemu, "-cpu", CPU, "-d", "in_asm", "-D", self._log, program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                pass_fds=[file.fileno()],
                cwd=folder,
                env=_ONE_AT_A_TIME,
            )

    def map(self, address, size, writable, executable):
        assert address + size <= self._mailbox + _MEMORY_BYTES

    def read(self, address, size):
        return self._memory[address - self._mailbox : address - self._mailbox + size]

    def write(self, address, data):
        self._memory[address - self._mailbox : address - self._mailbox + len(data)] = data

    def intercept(self, address, function):
        """This is never needed, because only viper code calls back into the firmware."""

    def call(self, address, arguments, stack, exit):
        self.write(self._mailbox, struct.pack("<5I", address, *arguments))
        self._process.stdin.write(b".")
        if not self._process.stdout.read(1):
            raise Fault(f"QEMU ended with {self._process.wait()}")
        return struct.unpack("<i", self.read(self._mailbox, 4))[0]

    def close(self):
        self._process.communicate()

    def disassembly(self):
        """QEMU's own text for each address of shared memory that it ran, once it is closed."""
        lines = re.findall(r"^0x(\w+):\s+(.*)", self._log.read_text(), re.M)
        return {int(at, 16): text for at, text in lines if int(at, 16) > self._mailbox}

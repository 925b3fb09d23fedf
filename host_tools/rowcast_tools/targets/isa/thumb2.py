"""ARMv7-M, and the DSP extension of ARMv7E-M and ARMv8-M."""

from __future__ import annotations

from dataclasses import dataclass

from .forms import table
from .thumb import NARROW, Thumb, branch_forms

_SHIFTED = "a[3:0] 0 i[4:2] d[3:0] i[1:0]"
_MODIFIED = "a[3:0] 0 m[10:8] d[3:0] m[7:0]"
_PLAIN = "a[3:0] 0000 d[3:0] 0000 b[3:0]"
_PRODUCT = "a[3:0] c[3:0] d[3:0]"

_WIDE = f"""\
set     | mov.w {{d}}, #{{i}}             | 11110 m[11] 000100 1111 0 m[10:8] d[3:0] m[7:0]
set     | movw {{d}}, #{{i}}              | 11110 i[11] 100100 i[15:12] 0 i[10:8] d[3:0] i[7:0]
set_top | movt {{d}}, #{{i}}              | 11110 i[11] 101100 i[15:12] 0 i[10:8] d[3:0] i[7:0]
+       | add.w {{d}}, {{a}}, {{b}}         | 111010110000 {_PLAIN}
-       | sub.w {{d}}, {{a}}, {{b}}         | 111010111010 {_PLAIN}
&       | and.w {{d}}, {{a}}, {{b}}         | 111010100000 {_PLAIN}
|       | orr.w {{d}}, {{a}}, {{b}}         | 111010100100 {_PLAIN}
^       | eor.w {{d}}, {{a}}, {{b}}         | 111010101000 {_PLAIN}
+<<     | add.w {{d}}, {{a}}, {{b}}, lsl #{{i}} | 111010110000 {_SHIFTED} 00 b[3:0]
+>>     | add.w {{d}}, {{a}}, {{b}}, asr #{{i}} | 111010110000 {_SHIFTED} 10 b[3:0]
-<<     | sub.w {{d}}, {{a}}, {{b}}, lsl #{{i}} | 111010111010 {_SHIFTED} 00 b[3:0]
|<<     | orr.w {{d}}, {{a}}, {{b}}, lsl #{{i}} | 111010100100 {_SHIFTED} 00 b[3:0]
+i      | addw {{d}}, {{a}}, #{{i}}         | 11110 i[11] 100000 a[3:0] 0 i[10:8] d[3:0] i[7:0]
+i      | subw {{d}}, {{a}}, #{{n}}         | 11110 n[11] 101010 a[3:0] 0 n[10:8] d[3:0] n[7:0]
+i      | add.w {{d}}, {{a}}, #{{i}}        | 11110 m[11] 010000 {_MODIFIED}
&i      | and {{d}}, {{a}}, #{{i}}          | 11110 m[11] 000000 {_MODIFIED}
|i      | orr {{d}}, {{a}}, #{{i}}          | 11110 m[11] 000100 {_MODIFIED}
^i      | eor {{d}}, {{a}}, #{{i}}          | 11110 m[11] 001000 {_MODIFIED}
negate  | rsb.w {{d}}, {{a}}, #0          | 111100011100 a[3:0] 0000 d[3:0] 00000000
invert  | mvn.w {{d}}, {{a}}              | 1110101001101111 0000 d[3:0] 0000 a[3:0]
extend  | sxtb.w {{d}}, {{a}}             | 1111101001001111 1111 d[3:0] 1000 a[3:0]
extend_half | sxth.w {{d}}, {{a}}         | 1111101000001111 1111 d[3:0] 1000 a[3:0]
<<      | lsl.w {{d}}, {{a}}, {{b}}         | 111110100000 a[3:0] 1111 d[3:0] 0000 b[3:0]
>>      | asr.w {{d}}, {{a}}, {{b}}         | 111110100100 a[3:0] 1111 d[3:0] 0000 b[3:0]
<<i     | lsl.w {{d}}, {{a}}, #{{i}}        | 1110101001001111 0 i[4:2] d[3:0] i[1:0] 00 a[3:0]
>>>i    | lsr.w {{d}}, {{a}}, #{{i}}        | 1110101001001111 0 i[4:2] d[3:0] i[1:0] 01 a[3:0]
>>i     | asr.w {{d}}, {{a}}, #{{i}}        | 1110101001001111 0 i[4:2] d[3:0] i[1:0] 10 a[3:0]
*       | mul {{d}}, {{a}}, {{b}}           | 111110110000 a[3:0] 1111 d[3:0] 0000 b[3:0]
*+      | mla {{d}}, {{a}}, {{b}}, {{c}}      | 111110110000 {_PRODUCT} 0000 b[3:0]
long_product | smull {{e}}, {{d}}, {{a}}, {{b}} | 111110111000 a[3:0] e[3:0] d[3:0] 0000 b[3:0]
divide  | udiv {{d}}, {{a}}, {{b}}          | 111110111011 a[3:0] 1111 d[3:0] 1111 b[3:0]
to_byte | usat {{d}}, #8, {{a}}           | 111100111000 a[3:0] 0000 d[3:0] 00001000
load1   | ldrb.w {{d}}, [{{a}}, #{{i}}]     | 111110001001 a[3:0] d[3:0] i[11:0]
load1s  | ldrsb.w {{d}}, [{{a}}, #{{i}}]    | 111110011001 a[3:0] d[3:0] i[11:0]
load2s  | ldrsh.w {{d}}, [{{a}}, #{{i}}]    | 111110011011 a[3:0] d[3:0] i[11:0]
load2   | ldrh.w {{d}}, [{{a}}, #{{i}}]     | 111110001011 a[3:0] d[3:0] i[11:0]
load4   | ldr.w {{d}}, [{{a}}, #{{i}}]      | 111110001101 a[3:0] d[3:0] i[11:0]
store1  | strb.w {{b}}, [{{a}}, #{{i}}]     | 111110001000 a[3:0] b[3:0] i[11:0]
store2  | strh.w {{b}}, [{{a}}, #{{i}}]     | 111110001010 a[3:0] b[3:0] i[11:0]
store4  | str.w {{b}}, [{{a}}, #{{i}}]      | 111110001100 a[3:0] b[3:0] i[11:0]
load1x  | ldrb.w {{d}}, [{{a}}, {{b}}]      | 111110000001 a[3:0] d[3:0] 00000000 b[3:0]
load2x  | ldrh.w {{d}}, [{{a}}, {{b}}]      | 111110000011 a[3:0] d[3:0] 00000000 b[3:0]
load4x  | ldr.w {{d}}, [{{a}}, {{b}}]       | 111110000101 a[3:0] d[3:0] 00000000 b[3:0]
store1x | strb.w {{c}}, [{{a}}, {{b}}]      | 111110000000 a[3:0] c[3:0] 00000000 b[3:0]
store2x | strh.w {{c}}, [{{a}}, {{b}}]      | 111110000010 a[3:0] c[3:0] 00000000 b[3:0]
store4x | str.w {{c}}, [{{a}}, {{b}}]       | 111110000100 a[3:0] c[3:0] 00000000 b[3:0]
reload  | ldr.w {{d}}, [sp, #{{i}}]       | 1111100011011101 d[3:0] i[11:0]
spill   | str.w {{a}}, [sp, #{{i}}]       | 1111100011001101 a[3:0] i[11:0]
comparei | cmp.w {{a}}, #{{i}}            | 11110 m[11] 011011 a[3:0] 0 m[10:8] 1111 m[7:0]
jump    | b.w #{{t}}                    | 11110 t[22:12] 10111 t[11:1]
""" + branch_forms(".w", "11110 t[20] {} t[17:12] 10 t[18] 0 t[19] t[11:1]")

_DSP = f"""\
high    | smmul {{d}}, {{a}}, {{b}}         | 111110110101 a[3:0] 1111 d[3:0] 0000 b[3:0]
high+   | smmla {{d}}, {{a}}, {{b}}, {{c}}    | 111110110101 {_PRODUCT} 0000 b[3:0]
dot     | smuad {{d}}, {{a}}, {{b}}         | 111110110010 a[3:0] 1111 d[3:0] 0000 b[3:0]
dot+    | smlad {{d}}, {{a}}, {{b}}, {{c}}    | 111110110010 {_PRODUCT} 0000 b[3:0]
by_low  | smulbb {{d}}, {{a}}, {{b}}        | 111110110001 a[3:0] 1111 d[3:0] 0000 b[3:0]
by_low+ | smlabb {{d}}, {{a}}, {{b}}, {{c}}   | 111110110001 {_PRODUCT} 0000 b[3:0]
by_top  | smulbt {{d}}, {{a}}, {{b}}        | 111110110001 a[3:0] 1111 d[3:0] 0001 b[3:0]
by_top+ | smlabt {{d}}, {{a}}, {{b}}, {{c}}   | 111110110001 {_PRODUCT} 0001 b[3:0]
signed_even | sxtb16 {{d}}, {{a}}         | 1111101000101111 1111 d[3:0] 1000 a[3:0]
signed_odd | sxtb16 {{d}}, {{a}}, ror #8  | 1111101000101111 1111 d[3:0] 1001 a[3:0]
even_bytes | uxtb16 {{d}}, {{a}}          | 1111101000111111 1111 d[3:0] 1000 a[3:0]
odd_bytes | uxtb16 {{d}}, {{a}}, ror #8   | 1111101000111111 1111 d[3:0] 1001 a[3:0]
"""


@dataclass(frozen=True)
class Thumb2(Thumb):
    """The Cortex-M3. Its table has no DSP instruction, so none can reach that core."""

    forms = table(NARROW + _WIDE)
    hoists_constants = loads_like_company = True
    only_narrow = False

    def constant(self, register: int, value: int) -> bytes:
        if code := self.attempt("set", d=register, i=value):
            return code
        top = self.emit("set_top", d=register, i=value >> 16 & 0xFFFF)
        return self.emit("set", d=register, i=value & 0xFFFF) + top


@dataclass(frozen=True)
class Thumb2Dsp(Thumb2):
    forms = table(NARROW + _WIDE + _DSP)

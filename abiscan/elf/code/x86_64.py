"""x86-64: the length of every instruction, and the effect of those that move constants about.

Any other instruction only makes its destination unknown. The encodings are in volume 2 of Intel's manual (chapter 2
and appendix A), https://www.intel.com/sdm; the calling convention is at https://gitlab.com/x86-psABIs/x86-64-ABI.
"""

import re
from collections.abc import Iterator

from abiscan.elf.code.values import (
    END,
    NUMBER,
    Flow,
    Processor,
    State,
    Value,
    add,
    address,
    find_countdown,
    number,
    signed,
)

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11 = range(12)
_REX_W, _REX_R, _REX_X, _REX_B = 8, 4, 2, 1  # a 64-bit operand; the fourth bit of reg, of the index, and of r/m

_OPERAND_SIZE_PREFIX = 0x66
_PREFIXES = frozenset(b"\x66\x67\xf0\xf2\xf3\x2e\x3e\x26\x36\x64\x65")
_VECTOR_PREFIX_BYTES = {0xC5: 1, 0xC4: 2, 0x62: 3}  # VEX and EVEX
_LONGEST = 15

# An opcode is its last byte, plus 0x100 after the escape 0F, 0x200 after 0F 38, and 0x300 after 0F 3A.
_ARITHMETIC = [opcode for opcode in range(0x40) if opcode & 7 < 4]  # add, or, adc, sbb, and, sub, xor, cmp
_HAS_MODRM = {
    *_ARITHMETIC, 0x63, 0x69, 0x6B, *range(0x80, 0x90), 0xC0, 0xC1, 0xC6, 0xC7, *range(0xD0, 0xD4), *range(0xD8, 0xE0),
    0xF6, 0xF7, 0xFE, 0xFF, *range(0x100, 0x400),
} - {0x105, 0x10B, 0x131, 0x177, *range(0x180, 0x190), 0x1A2, *range(0x1C8, 0x1D0)}  # fmt: skip
_IMMEDIATE_BYTES = {
    **dict.fromkeys([*range(0x04, 0x40, 8), 0x6A, 0x6B, *range(0x70, 0x80), 0x80, 0x83, 0xA8, *range(0xB0, 0xB8)], 1),
    **dict.fromkeys([0xC0, 0xC1, 0xC6, *range(0xE0, 0xE4), 0xEB, *range(0x170, 0x174), 0x1A4, 0x1AC, 0x1BA, 0x1C2], 1),
    **dict.fromkeys([0x1C4, 0x1C5, 0x1C6, *range(0x300, 0x400)], 1),
    **dict.fromkeys([*range(0x05, 0x40, 8), 0x68, 0x69, 0x81, 0xA9, *range(0xB8, 0xC0), 0xC7, 0xE8, 0xE9], 4),
    **dict.fromkeys(range(0x180, 0x190), 4),
    **dict.fromkeys(range(0xA0, 0xA4), 8),
}
_CONDITIONAL_JUMPS = frozenset([*range(0x70, 0x80), *range(0xE0, 0xE4), *range(0x180, 0x190)])
_STOPS = frozenset([0xC2, 0xC3, 0xCC, 0xF4, 0x10B])  # ret, int3, hlt, ud2
_COMPARISONS = frozenset([*range(0x38, 0x3E), 0x84, 0x85, 0xA8, 0xA9, 0x1A3])  # cmp, test, bt
# Those whose ModRM.reg names a general register that they write, and those that write no r/m operand.
_WRITES_REG = frozenset([
    *(opcode for opcode in _ARITHMETIC if opcode & 2), 0x69, 0x6B, 0x86, 0x8A, 0x12C, 0x12D, *range(0x140, 0x151),
    0x1AF, *range(0x1B6, 0x1B9), *range(0x1BC, 0x1C2), 0x1C5, 0x1D7, *range(0x2F0, 0x2F8), 0x3F0,
])  # fmt: skip
_KEEPS_RM = _WRITES_REG - {0x86, 0x1C0, 0x1C1}
# Beyond the one-byte opcodes, r/m is mostly a vector register. These write a general one: setcc, movd, shld, bts...
_ESCAPED_WRITES_RM = frozenset([
    0x17E, *range(0x190, 0x1A0), 0x1A4, 0x1A5, 0x1AB, 0x1AC, 0x1AD, 0x1B0, 0x1B1, 0x1B3, 0x1BA, 0x1BB, 0x1C0, 0x1C1,
    *range(0x314, 0x318),
])  # fmt: skip
_VECTOR_STORES = frozenset([0x111, 0x113, 0x117, 0x129, 0x17F, 0x1D6])

_RIP_RELATIVE = rb"[\x48\x4c][\x8b\x8d][\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"  # mov or lea of disp32(%rip) to a register
_BOUNDARY = re.compile(_RIP_RELATIVE)
_USE = re.compile(rb"(?:%b|\xff[\x15\x25])\Z" % _RIP_RELATIVE)  # or a call or jmp through it
_BRANCH = re.compile(rb"(?:[\xe8\xe9]|\x0f[\x80-\x8f])\Z")


def step(code: bytes, at: int, pc: int, state: State) -> Flow:
    """Decode the instruction at `code[at]`, whose address is `pc`, and apply it to the state."""
    start, rex, is_16_bit = at, 0, False
    while code[at] in _PREFIXES:
        is_16_bit = is_16_bit or code[at] == _OPERAND_SIZE_PREFIX
        at += 1
        if at - start >= _LONGEST:
            return END
    if code[at] & 0xF0 == 0x40:
        rex, at = code[at], at + 1
    opcode, at = code[at], at + 1
    if opcode == 0x0F:
        opcode, at = 0x100 | code[at], at + 1
        if opcode in (0x138, 0x13A):
            opcode, at = (0x200 if opcode == 0x138 else 0x300) | code[at], at + 1
    elif opcode in _VECTOR_PREFIX_BYTES:
        rex = ~code[at] >> 5 & (_REX_R if opcode == 0xC5 else 7)  # stored inverted
        escape = 1 if opcode == 0xC5 else code[at] & 3
        at += _VECTOR_PREFIX_BYTES[opcode]
        opcode, at = escape << 8 | code[at], at + 1

    # The operands: `reg` is a register, and the other is either the register `rm` or the memory at `place`.
    registers, size = state.registers, _IMMEDIATE_BYTES.get(opcode, 0)
    reg = displacement = 0
    rm: int | None = opcode & 7 | (rex & _REX_B) << 3
    place, is_rip_relative = None, False
    if opcode in _HAS_MODRM:
        modrm, at = code[at], at + 1
        mod, reg, base = modrm >> 6, modrm >> 3 & 7 | (rex & _REX_R) << 1, modrm & 7
        if mod == 3:
            rm = base | (rex & _REX_B) << 3
        else:
            rm, is_rip_relative, has_index = None, mod == 0 and base == RBP, False
            if base == RSP:  # a SIB byte follows
                has_index = code[at] >> 3 & 7 != RSP or bool(rex & _REX_X)
                base, at = code[at] & 7, at + 1
            has_no_base = mod == 0 and base == RBP
            if mod == 1:
                displacement, at = signed(code[at], 8), at + 1
            elif mod == 2 or has_no_base:
                displacement, at = int.from_bytes(code[at : at + 4], "little", signed=True), at + 4
            if not has_index and not has_no_base:
                place = add(registers[base | (rex & _REX_B) << 3], displacement)
        if opcode in (0xF6, 0xF7) and reg & 7 < 2:  # test is the only one of its group with an immediate
            size = 1 if opcode == 0xF6 else 4
    if size == 4:
        if rex & _REX_W and 0xB8 <= opcode <= 0xBF:
            size = 8
        elif is_16_bit and not rex & _REX_W:
            size = 2
    immediate = int.from_bytes(code[at : at + size], "little", signed=True) if size else 0
    following = pc + at + size - start
    if is_rip_relative:
        place = address(following + displacement)

    if opcode in _CONDITIONAL_JUMPS:
        return following, following + immediate, None
    if opcode == 0xE8:  # call
        return following, None, address(following + immediate)
    if opcode in (0xE9, 0xEB):  # jmp
        return following + immediate, None, None
    if opcode == 0xFF and reg & 7 in (2, 4):  # call or jmp, indirect
        target = (state.load(place, pc) if rm is None else registers[rm]) or number(0)
        return (following if reg & 7 == 2 else None), None, target
    if opcode in _STOPS:
        return END
    if opcode not in _COMPARISONS and (is_16_bit or not _move(state, pc, opcode, reg, rm, place, immediate)):
        _forget(state, opcode, reg, rm, place)
    return following, None, None


def _move(state: State, pc: int, opcode: int, reg: int, rm: int | None, place: Value | None, immediate: int) -> bool:
    """Apply an instruction whose result can be known. Return False for any other."""
    registers = state.registers
    if opcode == 0x8D:  # lea
        registers[reg] = place
    elif opcode in (0x8B, 0x63):  # mov and movsxd, to reg
        registers[reg] = state.load(place, pc) if rm is None else registers[rm]
    elif opcode in (0x89, 0xC7) or 0xB8 <= opcode <= 0xBF:  # mov, to r/m
        value = registers[reg] if opcode == 0x89 else number(immediate)
        if rm is None:
            state.store(place, value)
        else:
            registers[rm] = value
    elif 0x50 <= opcode <= 0x57 or opcode in (0x68, 0x6A) or (opcode == 0xFF and reg & 7 == 6):  # push
        operand = state.load(place, pc) if rm is None else registers[rm]
        value = number(immediate) if opcode in (0x68, 0x6A) else operand
        registers[RSP] = add(registers[RSP], -8)
        state.store(registers[RSP], value)
    elif rm is None:
        return False
    elif 0x58 <= opcode <= 0x5F:  # pop
        value = state.load(registers[RSP], pc)
        registers[RSP] = add(registers[RSP], 8)
        registers[rm] = value
    elif opcode in (0x81, 0x83) and reg & 7 in (0, 5):  # add, sub
        registers[rm] = add(registers[rm], immediate if reg & 7 == 0 else -immediate)
    elif opcode == 0x05:  # add, to %rax
        registers[RAX] = add(registers[RAX], immediate)
    elif opcode in (0x31, 0x33) and reg == rm:  # xor with itself
        registers[rm] = number(0)
    elif opcode == 0x87 or 0x90 <= opcode <= 0x97:  # xchg, which includes nop
        other = reg if opcode == 0x87 else RAX
        registers[rm], registers[other] = registers[other], registers[rm]
    elif 0xB0 <= opcode <= 0xB3 and (value := registers[rm]) and value.kind == NUMBER:  # mov, to the low byte
        registers[rm] = number(value.offset & ~255 | immediate & 255)
    else:
        return False
    return True


def _forget(state: State, opcode: int, reg: int, rm: int | None, place: Value | None) -> None:
    """Make unknown whatever an instruction writes."""
    registers = state.registers
    if opcode not in _HAS_MODRM:
        if 0xB0 <= opcode <= 0xBF or 0x1C8 <= opcode <= 0x1CF:  # mov and bswap name their register in the opcode
            registers[rm or 0] = None
        elif 0xA4 <= opcode <= 0xAF:  # the string instructions
            registers[RAX] = registers[RCX] = registers[RSI] = registers[RDI] = None
        elif opcode == 0x99:  # cdq
            registers[RDX] = None
        elif opcode not in (0x90, 0x177):  # nop, vzeroupper
            registers[RAX] = None
        return
    if (opcode in (0x80, 0x81, 0x83) and reg & 7 == 7) or (opcode in (0xF6, 0xF7) and reg & 7 < 2):  # cmp, test
        return
    if opcode in _WRITES_REG or opcode in (0x87, 0x8B):
        registers[reg] = None
    if opcode in (0xF6, 0xF7, 0x1B0, 0x1B1):  # mul, div, cmpxchg
        registers[RAX] = registers[RDX] = None
    if opcode in _VECTOR_STORES:
        for offset in (0, 8, 16, 24):
            state.store(add(place, offset), None)
    elif (opcode < 0x100 and opcode not in _KEEPS_RM) or opcode in _ESCAPED_WRITES_RM:
        if rm is None:
            state.store(place, None)
        else:
            registers[rm] = None


def _referring(instruction: re.Pattern[bytes], code: bytes, base: int, target: int) -> Iterator[int]:
    """Find the instructions of one kind that end in a 32-bit distance to the target."""
    for offset in find_countdown(code, target - base - 4, stride=1, mask=0xFFFFFFFF, opcode=0):
        if found := instruction.search(code, max(offset - 3, 0), offset):
            yield base + found.start()


PROCESSOR = Processor(
    step=step,
    branches_to=lambda code, base, target: _referring(_BRANCH, code, base, target),
    uses_of=lambda code, base, target: _referring(_USE, code, base, target),
    loads_of=lambda code, base, target: _referring(_USE, code, base, target),
    reach=8,
    boundaries=lambda code, base: (base + found.start() for found in _BOUNDARY.finditer(code)),
    stub_starts=(0, 4, 5, 10),  # after endbr64, a bnd prefix, or mold's load of the symbol's number
    arguments=(RDI, RSI, RDX, RCX, R8, R9),
    clobbered=(RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11),
)

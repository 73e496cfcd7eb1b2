"""The bulk reader, against pyelftools on real files."""

import functools
import glob
import io
import re
import struct
import subprocess
import sysconfig
from contextlib import closing
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from abiscan.elf.blob import BytesBlob
from abiscan.elf.code import x86_64
from abiscan.elf.code.values import find_countdown, initial_state
from abiscan.elf.constants import Constants
from abiscan.elf.file import ElfFile
from abiscan.elf.hashing import Hashes, gnu_hash
from abiscan.elf.layout import Layout
from abiscan.elf.relocations import relocations
from abiscan.elf.toolchain import compilers
from abiscan.loader.cache import LdCache
from abiscan.roots.scratch import DroppedRange, Scratch
from tests.support import need

FILES = {
    "64-bit": "/usr/lib/*-linux-gnu/libresolv.so.2",
    "c++": "/usr/lib/*-linux-gnu/libstdc++.so.6",
    "module": f"{sysconfig.get_config_var('DESTSHARED')}/_ssl.*.so",
    "32-bit": "/usr/lib32/libm.so.6",
    "64-bit big-endian": "/usr/s390x-linux-gnu/lib/libm.so.6",
    "32-bit big-endian": "/usr/powerpc-linux-gnu/lib/libm.so.6",
}


@pytest.mark.parametrize("kind", FILES)
def test_agrees_with_pyelftools(kind):
    need(paths := glob.glob(FILES[kind]), FILES[kind])
    ours = ElfFile(Layout(BytesBlob(Path(paths[0]).read_bytes())))
    with open(paths[0], "rb") as file:
        oracle = ELFFile(file)
        section = oracle.get_section_by_name
        needs = [(need.name, node) for need, nodes in section(".gnu.version_r").iter_versions() for node in nodes]
        names = {node["vna_other"]: node.name for _, node in needs}
        symbols = list(enumerate(section(".dynsym").iter_symbols()))
        required = {
            (symbol.name.encode(), names.get(section(".gnu.version").get_symbol(number)["ndx"]))
            for number, symbol in symbols
            if symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["bind"] == "STB_GLOBAL"
        }
        defined = [(n, s) for n, s in symbols if s["st_shndx"] != "SHN_UNDEF" and s["st_info"]["bind"] != "STB_LOCAL"]
        tables = [each for each in oracle.iter_sections() if each["sh_type"] in ("SHT_REL", "SHT_RELA")]
        used = {(r["r_info_type"], r["r_info_sym"]) for t in tables for r in t.iter_relocations() if r["r_info_sym"]}
        definitions = section(".gnu.version_d")

        assert ours.needed == [tag.needed for tag in section(".dynamic").iter_tags("DT_NEEDED")]
        assert [need[:2] for need in ours.versions.needs] == [(library, node.name) for library, node in needs]
        assert ours.versions.defined == (definitions and {next(n).name for _, n in definitions.iter_versions()})
        assert ours.required == required != set()
        assert {(entry.type, entry.symbol) for entry in relocations(ours.dynamic) if entry.symbol} == used
        assert ours.relocation_types >= {kind for kind, _ in used}
        found = ours.symbols.find({(symbol.name.encode(), None) for _, symbol in defined}, Hashes())
        assert {index for _, index in found} >= {number for number, _ in defined}
        assert [ours.symbols.values[n] for n, _ in defined] == [symbol["st_value"] for _, symbol in defined]
        assert ours.symbols.find([(b"no_such_symbol", None)], Hashes()) == []


def test_a_table_may_cross_segments_that_adjoin():
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHI3QI6H", 3, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0)
    segments = b"".join(
        struct.pack("<II6Q", 1, 4, at, address, 0, 4, 4, 1) for at, address in ((180, 1000), (176, 1004))
    )
    assert Layout(BytesBlob(header + segments + b"efghabcd")).read(1002, 100) == b"cdefgh"


@given(st.binary(max_size=40) | st.binary(min_size=500, max_size=1600))
def test_gnu_hash_is_the_plain_loop(name):
    assert gnu_hash(name) == functools.reduce(lambda value, byte: (value * 33 + byte) & 0xFFFFFFFF, name, 5381)


def test_cache_agrees_with_ldconfig():
    listed = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout.splitlines()
    expected = {line.split()[0]: line.split()[-1] for line in reversed(listed) if "(libc6,x86-64" in line}
    need(expected, "an x86-64 ld.so.cache")
    cache = LdCache(Path("/etc/ld.so.cache").read_bytes(), "<", 0x0303)
    assert {name: cache.lookup(name) for name in expected} == expected
    assert cache.lookup("libc.so.06") == expected["libc.so.6"]
    assert cache.lookup("libabsent.so.1") is None


@given(st.binary(min_size=4, max_size=1500), st.integers(-(1 << 20), 1 << 20), st.data())
def test_find_countdown_is_the_plain_loop(noise, first, data):
    stride, mask, opcode = data.draw(st.sampled_from([(1, 0xFFFFFFFF, 0), (4, 0x03FFFFFF, 0x94000000)]))

    def word(offset):
        return (opcode | (first - offset // stride) & mask).to_bytes(4, "little")

    code, places = bytearray(noise), range(0, len(noise) - 3, stride)
    for offset in data.draw(st.lists(st.sampled_from(places), max_size=5)):
        code[offset : offset + 4] = word(offset)
    found = find_countdown(bytes(code), first, stride=stride, mask=mask, opcode=opcode)
    assert list(found) == [offset for offset in places if code[offset : offset + 4] == word(offset)]


def test_x86_instruction_lengths_agree_with_objdump():
    need(paths := glob.glob("/usr/lib/x86_64-linux-gnu/libm.so.6"), "an x86-64 libm")
    listing = subprocess.run(["objdump", "-d", "--insn-width=15", paths[0]], capture_output=True, text=True).stdout
    lines = re.findall(r"^ *\w+:\t((?:\w\w )+) *\t(?!jmp|notrack|ret|hlt|ud2|int3)", listing, re.MULTILINE)
    # objdump joins fwait to the instruction after it.
    instructions = {bytes.fromhex(line) for line in lines if not line.startswith("9b ")}
    assert len(instructions) > 10_000
    wrong = [
        each.hex() for each in instructions if x86_64.step(each + bytes(16), 0, 0, initial_state())[0] != len(each)
    ]
    assert wrong == []


def test_a_large_library_keeps_what_is_read_and_refuses_the_rest(host):
    data = host.elf(defines="f", uses="g", code="const char filler[9 << 20] = {1};").read_bytes()
    with closing(Scratch()) as scratch:
        blob = scratch.keep(io.BytesIO(data).read, "libbig.so", len(data))
        assert scratch.size < 1 << 20
        assert (b"g", None) in ElfFile(Layout(blob)).required
        assert compilers(blob) == compilers(BytesBlob(data)) != []
        assert blob.read(len(data), 10) == b""
        for offset, size in ((4 << 20, 1), (0, 5 << 20)):
            with pytest.raises(DroppedRange):
                blob.read(offset, size)


def test_constants_are_found_across_pieces(host):
    places = [(256 << 10) * number - shift for number, shift in enumerate(range(-8, 120, 4), 1) if number < 12]
    filled = ", ".join(f"[{at}] = 'm', 'a', 'r', 'k', 'e', 'r'" for at in places)
    layout = Layout(BytesBlob(host.elf(code=f"const char filler[3 << 20] = {{{filled}}};").read_bytes()))
    found = list(Constants(layout).addresses(b"marker"))
    assert [address - found[0] for address in found] == [at - places[0] for at in places]
    assert {layout.read(address, 6) for address in found} == {b"marker"}

"""Edits applied to a finished ELF object."""

import os
import struct

from testdata.toolchain import run

PT_LOAD, PT_DYNAMIC, PT_GNU_STACK = 1, 2, 0x6474E551
DT_NEEDED, DT_SONAME, DT_RPATH, DT_DEBUG, DT_RUNPATH, DT_GNU_HASH = 1, 14, 15, 21, 29, 0x6FFFFEF5


class Elf:
    """Just enough ELF64 to damage a file precisely. The methods return file offsets."""

    def __init__(self, path):
        self.path, self.data = path, bytearray(path.read_bytes())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.path.write_bytes(self.data)

    def get(self, kind, offset):
        return struct.unpack_from("<" + kind, self.data, offset)[0]

    def put(self, kind, offset, value):
        struct.pack_into("<" + kind, self.data, offset, value)

    def string(self, offset):
        return self.data[offset : self.data.index(0, offset)].decode()

    def segments(self, p_type):
        headers = (self.get("Q", 32) + 56 * i for i in range(self.get("H", 56)))
        return [header for header in headers if self.get("I", header) == p_type]

    def section(self, name):
        headers = [self.get("Q", 40) + 64 * i for i in range(self.get("H", 60))]
        names = self.get("Q", headers[self.get("H", 62)] + 24)
        header = next(h for h in headers if self.string(names + self.get("I", h)) == name)
        return range(self.get("Q", header + 24), self.get("Q", header + 24) + self.get("Q", header + 32))

    def dynamic(self, tag):
        return next(entry for entry in self.section(".dynamic")[::16] if self.get("Q", entry) == tag)

    def symbol(self, name):
        strings = self.section(".dynstr").start
        return next(s for s in self.section(".dynsym")[::24] if self.string(strings + self.get("I", s)) == name)

    def version_need(self, name):
        strings, need = self.section(".dynstr").start, self.section(".gnu.version_r").start
        while True:
            aux = need + self.get("I", need + 8)
            for _ in range(self.get("H", need + 2)):
                if self.string(strings + self.get("I", aux + 8)) == name:
                    return aux
                aux += self.get("I", aux + 12)
            if not self.get("I", need + 12):
                raise LookupError(name)
            need += self.get("I", need + 12)


def poke(kind, value, where):
    """An edit that stores one integer at an offset, or at the offset that where(elf) returns."""

    def edit(path):
        with Elf(path) as elf:
            elf.put(kind, where(elf) if callable(where) else where, value)

    return edit


def retag(old, new):
    return poke("Q", new, lambda elf: elf.dynamic(old))


def weak_version_need(name):
    return poke("H", 2, lambda elf: elf.version_need(name) + 4)


def patchelf(*arguments):
    return lambda path: run("patchelf", *arguments, path)


wrong_class = poke("B", 1, 4)  # ELFCLASS32
wrong_machine = poke("H", 21, 18)  # EM_PPC64


def strip_section_headers(path):
    """Like sstrip: nothing is left after the last loadable byte."""
    with Elf(path) as elf:
        del elf.data[max(elf.get("Q", s + 8) + elf.get("Q", s + 32) for s in elf.segments(PT_LOAD)) :]
        elf.put("Q", 40, 0)
        elf.put("I", 60, 0)


def cut_tail(path):
    os.truncate(path, path.stat().st_size - 1000)


def cut_segments(path):
    os.truncate(path, 4096)


def small_alignment(path):
    with Elf(path) as elf:
        for segment in elf.segments(PT_LOAD):
            elf.put("Q", segment + 48, 16)


def misalign(path):
    with Elf(path) as elf:
        offset = elf.segments(PT_LOAD)[-1] + 8
        elf.put("Q", offset, elf.get("Q", offset) + 8)


def rename_string(old, new):
    """Rename a symbol in the string table, leaving the hash table as it was."""
    return lambda path: path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def drop_relr_version_need(path):
    """Turn the GLIBC_ABI_DT_RELR requirement into a second copy of the neighbouring one."""
    with Elf(path) as elf:
        relr = elf.version_need("GLIBC_ABI_DT_RELR")
        other = relr + 16 if elf.get("I", relr + 12) else relr - 16
        elf.put("I", relr, elf.get("I", other))
        elf.put("I", relr + 8, elf.get("I", other + 8))

"""What a file is, when it is not a shared object for this system."""

from abiscan.elf.layout import EI_CLASS, EI_DATA, EI_OSABI, ELFCLASS32, ELFDATA2LSB, MAGIC, machine_name

LFS_POINTER = "a Git LFS pointer"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_OTHER_SYSTEMS = {2: "NetBSD", 6: "Solaris", 9: "FreeBSD", 12: "OpenBSD"}  # by e_ident[EI_OSABI]
_E_MACHINE = slice(18, 20)


def system_of(head: bytes) -> str | None:
    """Name the operating system that a file is for, if it is plainly not Linux."""
    if head.startswith(MAGIC) and len(head) > EI_OSABI:
        return _OTHER_SYSTEMS.get(head[EI_OSABI])
    if head.startswith(_MACH_O):
        return "macOS"
    return "Windows" if head.startswith(b"MZ") else None


def machine_of(head: bytes) -> str | None:
    """Name the processor that an ELF file is for."""
    if not head.startswith(MAGIC) or len(head) < _E_MACHINE.stop:
        return None
    little = head[EI_DATA] == ELFDATA2LSB
    name = machine_name(int.from_bytes(head[_E_MACHINE], "little" if little else "big"), "<" if little else ">")
    return f"32-bit {name}" if head[EI_CLASS] == ELFCLASS32 and "64" in name else name


def describe_non_elf(head: bytes) -> str | None:
    """Say what a file is instead of an ELF file."""
    if head.startswith(MAGIC):
        return None
    if head.startswith(b"version https://git-lfs"):
        return LFS_POINTER
    if not head:
        return "empty"
    if not head.strip(b"\0"):
        return "filled with zeros"
    return "a text file" if head.isascii() and b"\0" not in head else "not an ELF file"

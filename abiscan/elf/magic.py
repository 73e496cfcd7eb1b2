"""What a file is, when it is not a shared object for this system."""

from abiscan.elf.layout import MAGIC, machine_name

LFS_POINTER = "a Git LFS pointer"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_OTHER_SYSTEMS = {2: "NetBSD", 6: "Solaris", 9: "FreeBSD", 12: "OpenBSD"}


def system_of(head: bytes) -> str | None:
    """The operating system that a file is for, if it is plainly not Linux."""
    if head.startswith(MAGIC):
        return _OTHER_SYSTEMS.get(head[7]) if len(head) > 7 else None
    return "macOS" if head.startswith(_MACH_O) else "Windows" if head.startswith(b"MZ") else None


def machine_of(head: bytes) -> str | None:
    if not head.startswith(MAGIC) or len(head) < 20:
        return None
    little = head[5] == 1
    name = machine_name(int.from_bytes(head[18:20], "little" if little else "big"), "<" if little else ">")
    return f"32-bit {name}" if head[4] == 1 and "64" in name else name


def describe_non_elf(head: bytes) -> str | None:
    if head.startswith(MAGIC):
        return None
    if head.startswith(b"version https://git-lfs"):
        return LFS_POINTER
    if not head:
        return "empty"
    if not head.strip(b"\0"):
        return "filled with zeros"
    return "a text file" if head.isascii() and b"\0" not in head else "not an ELF file"

"""One tiny environment for each rule of the loader and of CPython's import.

Scenario(name, about, outcome, *parts): the outcome is LOADS or a piece of the real error message, and {braces} mark
what a correct diagnosis has to mention. The outcomes follow upstream glibc by version.
"""

import re

from testdata.edits import (
    DT_DEBUG,
    DT_GNU_HASH,
    DT_NEEDED,
    DT_RUNPATH,
    DT_SONAME,
    PT_DYNAMIC,
    PT_GNU_STACK,
    cut_segments,
    cut_tail,
    drop_relr_version_need,
    misalign,
    patchelf,
    poke,
    rename_string,
    retag,
    small_alignment,
    strip_section_headers,
    weak_version_need,
    wrong_class,
    wrong_machine,
)
from testdata.parts import (
    LOADS,
    Scenario,
    cdll,
    directory,
    env,
    ext,
    hardlink,
    init_py,
    lib,
    other_package,
    python_copy,
    symlink,
    text,
)

S = Scenario
A, B, C = "libalpha.so.1", "libbeta.so.1", "libgamma.so.1"
NEEDS_A, NEEDS_B, NEEDS_C = f"{A}(alpha_fn)", f"{B}(beta_fn)", f"{C}(gamma_fn)"
LIBS, GLOBAL = "$ORIGIN/libs", "ctypes.RTLD_GLOBAL"
NO_ALPHA, NO_BETA = "undefined symbol: {alpha_fn}", "undefined symbol: {beta_fn}"
EXT = ext(NEEDS_A, runpath=LIBS)  # the usual module: takes alpha_fn from libs/libalpha.so.1
EXT_TWO_DIRS = ext(NEEDS_A, runpath=f"$ORIGIN/first:{LIBS}")


def alpha(folder="pkg/libs", defines="alpha_fn", **options):
    return lib(f"{folder}/{A}", defines, **options)


def beta(folder="pkg/libs", defines="beta_fn", **options):
    return lib(f"{folder}/{B}", defines, **options)


def gamma(folder="pkg/libs", **options):
    return lib(f"{folder}/{C}", "gamma_fn", **options)


def stale_alpha(folder):
    return alpha(folder, "alpha_old")


def bad(name, reason):
    return "{" + name + "}: " + reason


def missing(name):
    return bad(name, "cannot open shared object file: No such file or directory")


def search_order(host):
    yield S(
        "bundled-library",
        "The layout that auditwheel produces.",
        LOADS,
        alpha("pkg.libs"),
        ext(NEEDS_A, rpath="$ORIGIN/../pkg.libs"),
    )
    yield S(
        "own-directory-not-searched", "Lying next to the module is not enough.", missing(A), alpha("pkg"), ext(NEEDS_A)
    )
    yield S(
        "rpath-inherited",
        "An RPATH serves dependencies too, with its owner's $ORIGIN.",
        LOADS,
        beta(),
        alpha(needs=NEEDS_B),
        ext(NEEDS_A, rpath=LIBS),
    )
    yield S("runpath-not-inherited", "A RUNPATH serves only its owner.", missing(B), beta(), alpha(needs=NEEDS_B), EXT)
    yield S(
        "runpath-blocks-inherited-rpath",
        "An object with a RUNPATH inherits no RPATH.",
        missing(B),
        beta(),
        alpha(needs=NEEDS_B, runpath="/nonexistent"),
        ext(NEEDS_A, rpath=LIBS),
    )
    yield S(
        "empty-runpath-blocks-rpath",
        "Even an empty RUNPATH turns inheritance off.",
        missing(B),
        beta(),
        alpha(needs=NEEDS_B, edits=[patchelf("--set-rpath", "")]),
        ext(NEEDS_A, rpath=LIBS),
    )
    yield S(
        "rpath-passes-through-runpath",
        "A RUNPATH halfway up the chain does not end the climb.",
        LOADS,
        gamma(),
        beta("pkg/libs/sub", needs=NEEDS_C),
        alpha(needs=NEEDS_B, runpath="$ORIGIN/sub"),
        ext(NEEDS_A, rpath=LIBS),
    )
    yield S(
        "runpath-cancels-own-rpath",
        "With both tags present the RPATH counts for nothing.",
        missing(B),
        beta(),
        alpha(needs=NEEDS_B, rpath="$ORIGIN", edits=[retag(DT_SONAME, DT_RUNPATH)]),
        EXT,
    )
    yield S(
        "sibling-rpath-not-used",
        "Only ancestors lend their RPATH.",
        missing(C),
        gamma(),
        alpha(rpath="$ORIGIN"),
        beta(needs=NEEDS_C),
        ext(f"{A} {B}", runpath=LIBS),
    )
    diamond = (
        lib("pkg/far/libdelta.so.1"),
        gamma(needs="libdelta.so.1"),
        alpha(needs=C, rpath="$ORIGIN"),
        beta(needs=C, rpath="$ORIGIN:$ORIGIN/../far"),
    )
    yield S(
        "first-requester-lends-rpath",
        "A shared dependency inherits from whoever asked first.",
        LOADS,
        *diamond,
        ext(f"{B} {A}", runpath=LIBS),
    )
    yield S(
        "second-requester-lends-nothing",
        "The same, in the other NEEDED order.",
        missing("libdelta.so.1"),
        *diamond,
        ext(f"{A} {B}", runpath=LIBS),
    )
    yield S(
        "breadth-first-reuse",
        "The module's own NEEDED entries load before its children's.",
        LOADS,
        beta(),
        alpha(needs=NEEDS_B),
        ext(f"{NEEDS_A} {B}", runpath=LIBS),
    )
    cousins = gamma(), alpha(needs=NEEDS_C), beta(needs=NEEDS_C, runpath="$ORIGIN")
    yield S(
        "cousin-found-it-in-time",
        "An earlier sibling has already found the library.",
        LOADS,
        *cousins,
        ext(f"{B} {A}", runpath=LIBS),
    )
    yield S(
        "cousin-finds-it-too-late",
        "A later sibling could have found the library.",
        missing(C),
        *cousins,
        ext(f"{A} {B}", runpath=LIBS),
    )
    yield S(
        "dependency-cycle",
        "Two libraries need each other.",
        LOADS,
        beta(needs=NEEDS_A),
        alpha(needs=NEEDS_B, runpath="$ORIGIN"),
        EXT,
    )
    yield S(
        "first-match-wins",
        "The search does not go on to a better copy.",
        NO_ALPHA,
        stale_alpha("pkg/first"),
        alpha(),
        EXT_TWO_DIRS,
    )
    yield S(
        "stale-copy-never-reached",
        "A bad copy later in the path is harmless.",
        LOADS,
        alpha("pkg/first"),
        stale_alpha("pkg/libs"),
        EXT_TWO_DIRS,
    )
    yield S(
        "unused-needed-missing",
        "A NEEDED entry counts although no symbol comes from it.",
        missing(B),
        alpha(),
        ext(f"{NEEDS_A} {B}", runpath=LIBS),
    )

    shadow = stale_alpha("$PREFIX/opt"), alpha(), env(LD_LIBRARY_PATH="$PREFIX/opt")
    yield S("rpath-beats-library-path", "RPATH comes before LD_LIBRARY_PATH.", LOADS, *shadow, ext(NEEDS_A, rpath=LIBS))
    yield S("library-path-beats-runpath", "LD_LIBRARY_PATH comes before RUNPATH.", NO_ALPHA, *shadow, EXT)
    yield S(
        "library-path-semicolon",
        "A semicolon separates LD_LIBRARY_PATH entries too.",
        LOADS,
        alpha("$PREFIX/opt"),
        ext(NEEDS_A),
        env(LD_LIBRARY_PATH="/nonexistent;$PREFIX/opt"),
    )
    yield S(
        "runpath-semicolon",
        "A semicolon does not separate RUNPATH entries.",
        missing(A),
        alpha(),
        ext(NEEDS_A, runpath=f"/nonexistent;{LIBS}"),
    )
    yield S(
        "library-path-empty-entry",
        "An empty entry is the working directory.",
        LOADS,
        alpha("$PREFIX"),
        ext(NEEDS_A),
        env(LD_LIBRARY_PATH="/nonexistent:"),
    )
    yield S(
        "library-path-empty-value",
        "An empty variable is no entry at all.",
        missing(A),
        alpha("$PREFIX"),
        ext(NEEDS_A),
        env(LD_LIBRARY_PATH=""),
    )
    yield S(
        "runpath-relative-entry",
        "A relative entry starts at the working directory.",
        LOADS,
        alpha("$PREFIX/opt"),
        ext(NEEDS_A, runpath="opt"),
    )
    yield S(
        "library-path-origin",
        "There $ORIGIN is the real interpreter's directory, not the venv's.",
        missing(A),
        alpha("$PREFIX/opt"),
        ext(NEEDS_A),
        env(LD_LIBRARY_PATH="$ORIGIN/../opt"),
    )

    yield S(
        "executable-rpath",
        "The interpreter's RPATH serves every module, as in conda.",
        LOADS,
        alpha("$PREFIX/opt"),
        ext(NEEDS_A),
        python_copy("$ORIGIN/../opt", rpath=True),
    )
    yield S(
        "executable-runpath",
        "The interpreter's RUNPATH serves no module.",
        missing(A),
        alpha("$PREFIX/opt"),
        ext(NEEDS_A),
        python_copy("$ORIGIN/../opt", rpath=False),
    )
    yield S(
        "executable-rpath-blocked",
        "A module with a RUNPATH loses the interpreter's RPATH.",
        missing(A),
        alpha("$PREFIX/opt"),
        EXT,
        python_copy("$ORIGIN/../opt", rpath=True),
    )
    yield S("system-library", "A system library that the interpreter has not loaded.", LOADS, ext("libresolv.so.2"))
    yield S(
        "nodeflib-hides-system",
        "DF_1_NODEFLIB hides the default directories.",
        bad("libresolv.so.2", "cannot open"),
        ext("libresolv.so.2", runpath=LIBS, flags="-Wl,-z,nodefaultlib"),
    )
    yield S(
        "nodeflib-not-inherited",
        "It affects neither loaded libraries nor dependencies.",
        LOADS,
        alpha(needs="libresolv.so.2"),
        ext(NEEDS_A, runpath=LIBS, flags="-Wl,-z,nodefaultlib"),
    )
    yield S(
        "legacy-hwcaps-subdirectory",
        "Up to glibc 2.36 tls/ is searched in every directory.",
        LOADS if host.glibc < (2, 37) else missing(A),
        alpha("pkg/libs/tls"),
        EXT,
    )
    if host.machine == "x86_64" and host.glibc >= (2, 33):
        yield S(
            "hwcaps-subdirectory",
            "glibc-hwcaps/ is searched in every directory.",
            LOADS,
            alpha("pkg/libs/glibc-hwcaps/x86-64-v2"),
            EXT,
        )
        yield S(
            "hwcaps-shadows-parent",
            "And it comes first.",
            NO_ALPHA,
            stale_alpha("pkg/libs/glibc-hwcaps/x86-64-v2"),
            alpha(),
            EXT,
        )


def names_and_paths(host):
    yield S("origin-in-braces", "${ORIGIN} is $ORIGIN.", LOADS, alpha(), ext(NEEDS_A, runpath="${ORIGIN}/libs/"))
    yield S(
        "lib-token",
        "$LIB is whatever this glibc was built with.",
        LOADS,
        alpha("pkg/x/lib64"),
        alpha("pkg/x/lib"),
        alpha(f"pkg/x/lib/{host.machine}-linux-gnu"),
        ext(NEEDS_A, runpath="$ORIGIN/x/$LIB"),
    )
    yield S(
        "platform-token",
        "$PLATFORM names the processor.",
        LOADS,
        alpha(f"pkg/x/{host.machine}"),
        symlink("pkg/x/haswell", host.machine),
        ext(NEEDS_A, runpath="$ORIGIN/x/$PLATFORM"),
    )
    linked = alpha("pkg/real", needs=NEEDS_B, runpath="$ORIGIN"), symlink(f"pkg/libs/{A}", f"../real/{A}"), EXT
    yield S("origin-is-the-symlink", "$ORIGIN is where the link is.", LOADS, *linked, beta())
    yield S("origin-is-not-the-target", "$ORIGIN is not where the link points.", missing(B), *linked, beta("pkg/real"))
    climbing = alpha("pkg/deep/real", needs=NEEDS_B, runpath="$ORIGIN/.."), symlink("pkg/libs", "deep/real"), EXT
    yield S(
        "dotdot-follows-symlink",
        "The kernel resolves '..' after a linked directory.",
        LOADS,
        *climbing,
        beta("pkg/deep"),
    )
    yield S(
        "dotdot-is-not-textual", "Collapsing '..' as text finds the wrong place.", missing(B), *climbing, beta("pkg")
    )
    yield S(
        "dotdot-through-nothing",
        "'..' cannot leave a directory that does not exist.",
        missing(A),
        alpha(),
        ext(NEEDS_A, runpath="$ORIGIN/gone/../libs"),
    )
    yield S(
        "needed-absolute",
        "A NEEDED with a slash is a path.",
        LOADS,
        alpha("$PREFIX/opt"),
        ext(f"$PREFIX/opt/{NEEDS_A}"),
    )
    yield S("needed-with-origin", "It may contain $ORIGIN.", LOADS, alpha(), ext(f"{LIBS}/{NEEDS_A}"))
    yield S(
        "needed-path-not-searched",
        "It is never searched for.",
        missing(A),
        alpha(),
        ext(f"libs/{NEEDS_A}", runpath=f"$ORIGIN:{LIBS}"),
    )
    yield S(
        "soname-differs-from-file",
        "The search goes by file name and ignores the soname.",
        LOADS,
        alpha(soname="libunrelated.so.9"),
        EXT,
    )
    yield S(
        "soname-link-missing",
        "The right soname under another file name is not found.",
        missing(A),
        lib(f"pkg/libs/{A}.2.3", "alpha_fn", soname=A),
        EXT,
    )
    yield S(
        "loaded-soname-matches",
        "Once loaded under any name, its soname answers.",
        LOADS,
        lib("pkg/libs/libalias.so", "alpha_fn", soname=A),
        ext(f"libalias.so {NEEDS_A}", runpath=LIBS),
    )
    yield S(
        "loaded-name-matches",
        "So does the name it was first asked for by.",
        LOADS,
        beta(soname=None),
        alpha(needs=NEEDS_B),
        ext(f"{A} {B}", runpath=LIBS),
    )
    yield S(
        "same-inode-loaded-once",
        "A hard link to a loaded file keeps the first $ORIGIN.",
        LOADS,
        beta(),
        alpha(needs=NEEDS_B, runpath="$ORIGIN"),
        hardlink("pkg/first/libtwin.so", f"pkg/libs/{A}"),
        ext(f"{A} libtwin.so", runpath=f"$ORIGIN/first:{LIBS}"),
    )
    yield S(
        "bundled-libm-ignored",
        "The interpreter's libm.so.6 wins over a bundled one.",
        NO_ALPHA,
        lib("pkg/libs/libm.so.6", "alpha_fn"),
        ext("libm.so.6(alpha_fn)", rpath=LIBS),
    )


def bad_candidates(host):
    first = f"pkg/first/{A}"
    for name, about, outcome, decoy in [
        ("wrong-class", "A 32-bit file is skipped.", LOADS, alpha("pkg/first", "", edits=[wrong_class])),
        ("wrong-machine", "A foreign file is skipped.", LOADS, alpha("pkg/first", "", edits=[wrong_machine])),
        ("dangling-link", "A dangling symlink is skipped.", LOADS, symlink(first, "gone")),
        ("file-as-directory", "An entry that is a file is skipped.", LOADS, text("pkg/first", "")),
        ("empty-file", "An empty file is fatal.", bad(A, "file too short"), text(first, "")),
        (
            "linker-script",
            "A text file is fatal.",
            bad(A, "invalid ELF header"),
            text(first, f"/* A linker script, which only ld understands. */\nINPUT({A}.2.3)\n"),
        ),
        ("directory", "A directory is fatal.", bad(A, "cannot read file data"), directory(first)),
        (
            "big-endian",
            "The other byte order is fatal.",
            bad(A, "ELF file data encoding not little-endian"),
            alpha("pkg/first", edits=[poke("B", 2, 5)]),
        ),
        (
            "freebsd",
            "A foreign OS ABI is fatal.",
            bad(A, "ELF file OS ABI invalid"),
            alpha("pkg/first", edits=[poke("B", 9, 7)]),
        ),
        (
            "relocatable",
            "An object file is fatal.",
            bad(A, "only ET_DYN and ET_EXEC can be loaded"),
            alpha("pkg/first", edits=[poke("H", 1, 16)]),
        ),
        ("symlink-loop", "A symlink loop abandons the rest of its list.", bad(A, "cannot open"), symlink(first, A)),
    ]:
        yield S(f"decoy-{name}", about, outcome, decoy, alpha(), EXT_TWO_DIRS)
    yield S(
        "decoy-symlink-loop-next-list",
        "The following list is still searched.",
        LOADS,
        symlink(f"$PREFIX/opt/{A}", A),
        env(LD_LIBRARY_PATH="$PREFIX/opt"),
        alpha(),
        EXT,
    )
    yield S(
        "only-wrong-class",
        "The only candidate is 32-bit.",
        bad(A, "wrong ELF class: ELFCLASS32"),
        alpha(edits=[wrong_class]),
        EXT,
    )
    yield S(
        "only-wrong-machine", "A foreign file is reported as absent.", missing(A), alpha(edits=[wrong_machine]), EXT
    )


def elf_files(host):
    glibc, x86 = host.glibc, host.machine == "x86_64"
    program = {"code": "int main(void) { return 0; }", "flags": "-rdynamic"}
    if glibc >= (2, 30):
        yield S(
            "library-is-pie",
            "A PIE is ET_DYN, yet refused.",
            bad(A, "cannot dynamically load position-independent executable"),
            alpha(output="-pie", **program),
            EXT,
        )
    yield S(
        "library-is-executable",
        "ET_EXEC is refused.",
        bad(A, "cannot dynamically load executable"),
        alpha(output="-no-pie", **program),
        EXT,
    )
    yield S(
        "library-with-interpreter",
        "PT_INTERP alone does not make a PIE.",
        LOADS,
        alpha(code='const char interp[] __attribute__((section(".interp"))) = "/nonexistent/ld.so";'),
        EXT,
    )
    yield S(
        "nodlopen-dependency",
        "DF_1_NOOPEN applies to dependencies too.",
        bad(A, "shared object cannot be dlopen()ed"),
        alpha(flags="-Wl,-z,nodlopen"),
        EXT,
    )
    yield S(
        "nodlopen-preloaded",
        "Unless they were loaded at start-up.",
        LOADS,
        alpha(flags="-Wl,-z,nodlopen"),
        EXT,
        env(LD_PRELOAD=f"$SITE/pkg/libs/{A}"),
    )
    yield S(
        "truncated-segment",
        "An interrupted download crashes the process.",
        "signal 7",
        alpha(edits=[cut_segments]),
        EXT,
        mentions=[A],
    )
    yield S("truncated-tail", "Losing what follows the segments is harmless.", LOADS, alpha(edits=[cut_tail]), EXT)
    yield S(
        "no-dynamic-segment",
        "As in a debug-info file.",
        bad(A, "object file has no dynamic section"),
        alpha(edits=[poke("I", 0, lambda elf: elf.segments(PT_DYNAMIC)[0])]),
        EXT,
    )
    yield S(
        "misaligned-segment",
        "What an old strip does to a patched file.",
        bad(A, "ELF load command address/offset"),
        alpha(edits=[misalign]),
        EXT,
    )
    yield S(
        "small-p-align",
        "p_align below the page size is accepted from glibc 2.35.",
        LOADS if glibc >= (2, 35) else bad(A, "ELF load command alignment not page-aligned"),
        alpha(edits=[small_alignment]),
        EXT,
    )
    for style in ("gnu", "sysv"):
        bare = {"flags": f"-Wl,--hash-style={style}", "edits": [strip_section_headers]}
        yield S(
            f"no-sections-{style}",
            "The loader never reads section headers.",
            LOADS,
            alpha(**bare),
            ext(NEEDS_A, runpath=LIBS, **bare),
        )
        yield S(
            f"no-sections-{style}-undefined",
            "References count without section headers.",
            NO_BETA,
            alpha(uses="beta_fn", **bare),
            EXT,
        )
    yield S(
        "no-exports-undefined",
        "An empty GNU hash table says nothing about the references.",
        NO_BETA,
        alpha(defines="", uses="beta_fn", edits=[strip_section_headers]),
        ext(A, runpath=LIBS),
    )
    stack = LOADS if glibc < (2, 41) else bad(A, "cannot enable executable stack")
    yield S("executable-stack", "Refused from glibc 2.41.", stack, alpha(flags="-Wl,-z,execstack"), EXT)
    if x86:
        yield S(
            "no-stack-header",
            "On x86 no PT_GNU_STACK means an executable stack.",
            stack,
            alpha(edits=[poke("I", 0, lambda elf: elf.segments(PT_GNU_STACK)[0])]),
            EXT,
        )
        yield S(
            "text-relocation",
            "Text relocations work.",
            LOADS,
            alpha(code='__asm__(".text; .quad alpha_fn");', flags="-Wl,-z,notext"),
            EXT,
        )
        yield S(
            "unknown-relocation",
            "A relocation type the loader lacks.",
            bad(A, "unexpected reloc type 0xee"),
            alpha(edits=[poke("I", 0xEE, lambda elf: elf.section(".rela.dyn").stop - 16)]),
            EXT,
        )
    if x86 and glibc >= (2, 33):
        yield S("isa-level-met", "The library asks for x86-64-v2.", LOADS, alpha(flags="-Wl,-z,x86-64-v2"), EXT)
        yield S(
            "isa-level-unmet",
            "It asks for a level above v4.",
            bad(A, "CPU ISA level is lower than required"),
            alpha(
                flags="-Wl,-z,x86-64-v2",
                edits=[poke("I", 0x10, lambda elf: elf.section(".note.gnu.property").stop - 8)],
            ),
            EXT,
        )
    if x86 and glibc >= (2, 36):
        packed = "-Wl,-z,pack-relative-relocs"
        yield S("relr", "Packed relocations and their marker version.", LOADS, alpha(flags=packed), EXT)
        yield S(
            "relr-without-marker",
            "Packed relocations without it.",
            bad(A, "DT_RELR without GLIBC_ABI_DT_RELR dependency"),
            alpha(flags=packed, edits=[drop_relr_version_need]),
            EXT,
        )


def thread_local_storage(host):
    def block(size, model="initial-exec", align=16):
        return (
            f'static __thread char block[{size}] __attribute__((tls_model("{model}"), aligned({align})));'
            " LOCAL char *use_block(void) { return block; }"
        )

    full = "cannot allocate memory in static TLS block"
    huge = alpha(code=block(65536))
    yield S("static-tls-small", "A small initial-exec block fits the surplus.", LOADS, alpha(code=block(64)), EXT)
    yield S("static-tls-huge", "A large one does not.", bad(A, full), huge, EXT)
    yield S(
        "dynamic-tls-huge", "Dynamic TLS has no such limit.", LOADS, alpha(code=block(65536, "global-dynamic")), EXT
    )
    yield S(
        "static-tls-adds-up",
        "Each block fits, but not both.",
        bad(A, full),
        beta(code=block(1024)),
        alpha(code=block(1024), needs=B, runpath="$ORIGIN"),
        EXT,
    )
    yield S(
        "static-tls-forced-by-user",
        "An initial-exec reference makes the provider's block static.",
        bad(A, full),
        alpha(defines="tls:alpha_var", code=block(65536, "global-dynamic")),
        ext(f"{A}(ie:alpha_var)", runpath=LIBS),
    )
    yield S(
        "static-tls-overaligned",
        "A small block with too large an alignment.",
        bad(A, full),
        alpha(code=block(8, align=256)),
        EXT,
    )
    yield S(
        "static-tls-preloaded",
        "Start-up libraries get all the room they ask for.",
        LOADS,
        huge,
        EXT,
        env(LD_PRELOAD=f"$SITE/pkg/libs/{A}"),
    )
    if host.glibc >= (2, 32):
        yield S(
            "static-tls-tunable",
            "A tunable enlarges the surplus.",
            LOADS,
            huge,
            EXT,
            env(GLIBC_TUNABLES="glibc.rtld.optional_static_tls=100000"),
        )


def versions(host):
    v1, v2 = "ALPHA_1.0", "ALPHA_2.0"
    wants_v1, wants_v2 = (ext(f"{A}(alpha_fn@{v})", runpath=LIBS) for v in (v1, v2))
    only_v1, no_v2 = alpha(defines=f"alpha_fn@@{v1}"), "version `{ALPHA_2.0}' not found"
    undefined = NO_ALPHA if host.glibc >= (2, 30) else "{alpha_fn}"
    yield S("version-missing", "The symbol is there, the version is not.", no_v2, only_v1, wants_v2)
    yield S(
        "version-is-not-a-minimum",
        "A newer node does not stand in for an older one.",
        "version `{ALPHA_1.0}' not found",
        alpha(defines=f"alpha_fn@@{v2}"),
        wants_v1,
    )
    yield S(
        "version-missing-for-weak-symbol",
        "A weak symbol does not make its version need weak.",
        no_v2,
        only_v1,
        ext(f"{A}(weak:alpha_new@{v2})", runpath=LIBS),
    )
    weak_is_optional = LOADS if host.glibc >= (2, 30) else "{alpha_new}"
    yield S(
        "weak-symbol-in-present-node",
        "With the node there, a weak symbol may be absent.",
        weak_is_optional,
        only_v1,
        ext(f"{A}(weak:alpha_new@{v1})", runpath=LIBS),
    )
    yield S(
        "weak-version-weak-symbol",
        "VER_FLG_WEAK makes a version need optional.",
        weak_is_optional,
        only_v1,
        ext(f"{A}(weak:alpha_new@{v2})", runpath=LIBS, edits=[weak_version_need(v2)]),
    )
    yield S(
        "weak-version-strong-symbol",
        "But a strong symbol must still match.",
        undefined,
        only_v1,
        ext(f"{A}(alpha_fn@{v2})", runpath=LIBS, edits=[weak_version_need(v2)]),
    )
    yield S(
        "provider-without-verdef", "A library with no version definitions passes any check.", LOADS, alpha(), wants_v2
    )
    yield S(
        "provider-without-versym",
        "With no version data at all, glibc before 2.41 aborts.",
        LOADS if host.glibc >= (2, 41) else "check_match: Assertion",
        alpha(libc=False),
        wants_v2,
        mentions=[A],
    )
    yield S(
        "symbol-in-other-node",
        "Both exist, but not together.",
        undefined,
        alpha(defines=f"alpha_fn@@{v1}", nodes=f"{v1} {v2}"),
        wants_v2,
    )
    yield S(
        "hidden-version-by-name",
        "A compatibility version serves those who ask for it.",
        LOADS,
        alpha(defines=f"alpha_fn@{v2}", nodes=v1),
        wants_v2,
    )
    yield S(
        "versioned-use-of-base-symbol",
        "An unversioned definition serves any version.",
        LOADS,
        alpha(nodes=v2),
        wants_v2,
    )
    yield S(
        "unversioned-use-of-default",
        "An unversioned reference takes the default version.",
        LOADS,
        alpha(defines=f"alpha_fn@@{v2}", nodes=v1),
        EXT,
    )
    yield S(
        "unversioned-use-of-first-hidden",
        "Or a hidden one, if it is in the first node.",
        LOADS,
        alpha(defines=f"alpha_fn@{v1}"),
        EXT,
    )
    yield S(
        "unversioned-use-of-later-hidden",
        "But not a hidden one in a later node.",
        NO_ALPHA,
        alpha(defines=f"alpha_fn@{v2}", nodes=v1),
        EXT,
    )
    moved = beta(defines=f"alpha_fn@@{v1}")
    yield S(
        "symbol-moved",
        "From glibc 2.30 another library may supply the symbol.",
        LOADS if host.glibc >= (2, 30) else "{alpha_fn}",
        moved,
        alpha(defines="", nodes=v1, needs=B, runpath="$ORIGIN"),
        wants_v1,
    )
    yield S(
        "symbol-moved-with-its-node",
        "But the node has to stay in the named library.",
        "version `{ALPHA_1.0}' not found",
        moved,
        alpha(defines="", nodes=v2, needs=B, runpath="$ORIGIN"),
        wants_v1,
    )
    yield S(
        "symbol-from-unversioned-library",
        "Another library without version data may supply it.",
        LOADS,
        beta(defines="alpha_fn", libc=False),
        alpha(defines="", nodes=v1),
        ext(f"{B} {A}(alpha_fn@{v1})", runpath=LIBS),
    )
    yield S(
        "version-missing-in-dependency",
        "Dependencies' needs are checked too.",
        "version `{BETA_2.0}' not found",
        beta(defines="beta_fn@@BETA_1.0"),
        alpha(needs=f"{B}(beta_fn@BETA_2.0)", runpath="$ORIGIN"),
        EXT,
    )
    yield S(
        "version-need-without-needed",
        "patchelf --remove-needed leaves the version need behind.",
        "Assertion `needed != NULL' failed",
        only_v1,
        ext(f"{A}(weak:alpha_fn@{v1})", runpath=LIBS, edits=[retag(DT_NEEDED, DT_DEBUG)]),
        mentions=[A],
    )
    yield S(
        "glibc-too-old",
        "Built on a newer system.",
        "version `{GLIBC_2.99}' not found",
        ext("libm.so.6(cos@GLIBC_2.99)"),
    )
    yield S(
        "libstdcxx-too-old",
        "Built with a newer compiler.",
        "version `{GLIBCXX_3.4.99}' not found",
        ext("libstdc++.so.6(_ZSt9terminatev@GLIBCXX_3.4.99)"),
    )


def symbols(host):
    def takes(reference):
        return ext(f"{A}({reference})", runpath=LIBS)

    yield S(
        "python-api",
        "The interpreter supplies the C API, to libraries too.",
        LOADS,
        alpha(uses="PyLong_FromLong data:PyExc_ValueError"),
        EXT,
    )
    yield S(
        "python-api-removed",
        "A Python 2 function.",
        "undefined symbol: {PyString_FromString}",
        ext(uses="PyString_FromString"),
    )
    yield S("underlinked-libm", "The interpreter's own dependencies are global.", LOADS, ext(uses="cos"))
    yield S(
        "underlinked-libstdcxx",
        "C++ linked with gcc.",
        "undefined symbol: {__gxx_personality_v0}",
        ext(uses="address:__gxx_personality_v0"),
    )
    yield S(
        "underlinked-on-sibling",
        "All objects of one dlopen see each other.",
        LOADS,
        beta(),
        alpha(uses="beta_fn"),
        ext(f"{NEEDS_A} {B}", runpath=LIBS),
    )
    yield S(
        "underlinked-on-module",
        "A library may call back into the module.",
        LOADS,
        alpha(uses="beta_fn"),
        ext(NEEDS_A, runpath=LIBS, defines="beta_fn"),
    )
    yield S(
        "underlinked-on-grandchild",
        "Indirect dependencies are in scope.",
        LOADS,
        beta(),
        alpha(needs=B, runpath="$ORIGIN"),
        ext(NEEDS_A, runpath=LIBS, uses="beta_fn"),
    )
    yield S(
        "provider-never-loaded",
        "A bundled library that nothing needs is not in scope.",
        NO_BETA,
        beta(),
        alpha(),
        ext(NEEDS_A, runpath=LIBS, uses="beta_fn"),
    )
    yield S(
        "uncalled-function-in-dependency",
        "RTLD_NOW binds all of every dependency.",
        NO_BETA,
        alpha(uses="beta_fn"),
        EXT,
    )
    yield S("weak-undefined", "A weak reference may stay unresolved.", LOADS, ext(uses="weak:alpha_fn"))
    yield S(
        "weak-here-strong-there",
        "Weakness belongs to each reference.",
        NO_BETA,
        alpha(uses="beta_fn"),
        ext(NEEDS_A, runpath=LIBS, uses="weak:beta_fn"),
    )
    yield S(
        "undefined-without-relocation",
        "A symbol that no relocation uses is never looked up.",
        LOADS,
        ext(code='__asm__(".globl alpha_fn");', flags="-Wl,-u,alpha_fn"),
    )
    yield S(
        "undefined-is-no-definition",
        "DT_HASH chains list undefined symbols too.",
        NO_ALPHA,
        alpha(defines="", uses="weak:alpha_fn", flags="-Wl,--hash-style=sysv"),
        EXT,
    )
    for kind in ("weak", "protected", "ifunc"):
        yield S(
            f"{kind}-definition", f"Definitions of kind {kind} count.", LOADS, alpha(defines=f"{kind}:alpha_fn"), EXT
        )
    yield S(
        "unique-definition", "STB_GNU_UNIQUE counts.", LOADS, alpha(defines="unique:alpha_var"), takes("data:alpha_var")
    )
    yield S(
        "tls-definition-at-zero",
        "A TLS symbol may have the value 0.",
        LOADS,
        alpha(defines="tls:alpha_var"),
        takes("tls:alpha_var"),
    )
    yield S(
        "absolute-definition-at-zero",
        "So may an absolute one, from glibc 2.28.",
        LOADS if host.glibc >= (2, 28) else NO_ALPHA,
        alpha(defines="zero:alpha_fn"),
        EXT,
    )
    yield S(
        "function-at-zero",
        "Any other symbol may not.",
        NO_ALPHA,
        alpha(edits=[poke("Q", 0, lambda elf: elf.symbol("alpha_fn") + 8)]),
        EXT,
    )
    yield S("data-for-function", "Symbol types are not compared.", LOADS, alpha(defines="data:alpha_fn"), EXT)
    yield S(
        "only-in-symtab",
        "nm shows the symbol, but it is not exported.",
        NO_ALPHA,
        alpha(defines="hidden:alpha_fn"),
        EXT,
    )
    yield S(
        "hidden-in-dynsym",
        "A hidden dynamic symbol is ignored from glibc 2.24.",
        NO_ALPHA if host.glibc >= (2, 24) else LOADS,
        alpha(edits=[poke("B", 2, lambda elf: elf.symbol("alpha_fn") + 5)]),
        EXT,
    )
    yield S(
        "local-in-dynsym",
        "So is a local one.",
        NO_ALPHA,
        alpha(edits=[poke("B", 2, lambda elf: elf.symbol("alpha_fn") + 4)]),
        EXT,
    )
    yield S(
        "stale-hash-table",
        "A symbol renamed in place cannot be found.",
        NO_ALPHA,
        alpha(defines="omega_fn", edits=[rename_string("omega_fn", "alpha_fn")]),
        EXT,
    )
    yield S(
        "no-hash-table",
        "A library without a hash table exports nothing.",
        NO_ALPHA,
        alpha(edits=[retag(DT_GNU_HASH, DT_DEBUG)]),
        EXT,
    )
    yield S(
        "filter-supplies-symbol",
        "DT_FILTER brings its target into scope.",
        LOADS,
        beta(defines="alpha_fn"),
        alpha(defines="", flags=f"-Wl,--filter={B}", runpath="$ORIGIN"),
        EXT,
    )
    yield S("filter-missing", "The target is required.", missing(B), alpha(flags=f"-Wl,--filter={B}"), EXT)
    yield S("auxiliary-missing", "A DT_AUXILIARY target is optional.", LOADS, alpha(flags=f"-Wl,--auxiliary={B}"), EXT)
    greet = "#include <bits/c++config.h>\n#include <bits/stringfwd.h>\nint greet(const std::string &)"
    yield S(
        "cxx11-abi-mismatch",
        "Two settings of _GLIBCXX_USE_CXX11_ABI.",
        "undefined symbol: {_Z5greetRKSs}",
        alpha(defines="", language="c++", code=greet + " { return 1; }"),
        ext(
            A,
            runpath=LIBS,
            language="c++",
            flags="-D_GLIBCXX_USE_CXX11_ABI=0",
            code=greet + "; int call(const std::string &s) { return greet(s); }",
        ),
    )


def preloading(host):
    local, promote = cdll(f"libs/{A}"), cdll(f"libs/{A}", GLOBAL)
    underlinked, pathless = ext(uses="alpha_fn"), ext(NEEDS_A)
    yield S("cdll-global", "RTLD_GLOBAL supplies an underlinked module.", LOADS, alpha(), init_py(promote), underlinked)
    yield S("cdll-local", "The default mode does not.", NO_ALPHA, alpha(), init_py(local), underlinked)
    yield S("cdll-soname-reuse", "But it does satisfy NEEDED, by soname.", LOADS, alpha(), init_py(local), pathless)
    yield S(
        "cdll-without-soname",
        "The last part of a path is not a name.",
        missing(A),
        alpha(soname=None),
        init_py(promote),
        pathless,
    )
    yield S(
        "cdll-by-bare-name",
        "A bare name does not search the package.",
        missing(A),
        alpha(),
        init_py(f'ctypes.CDLL("{A}")'),
        EXT,
    )
    yield S(
        "cdll-promotes",
        "Opening again with RTLD_GLOBAL promotes.",
        LOADS,
        alpha(),
        init_py(local, promote),
        underlinked,
    )
    yield S(
        "cdll-global-dependencies",
        "Dependencies are promoted as well.",
        LOADS,
        alpha(),
        beta(needs=A, runpath="$ORIGIN"),
        init_py(cdll(f"libs/{B}", GLOBAL)),
        underlinked,
    )
    chain = beta(), alpha(needs=NEEDS_B), pathless
    yield S("cdll-in-order", "Dependencies first.", LOADS, *chain, init_py(cdll(f"libs/{B}"), local))
    yield S("cdll-out-of-order", "Dependencies last.", missing(B), *chain, init_py(local, cdll(f"libs/{B}")))
    yield S(
        "cdll-gets-no-module-rpath",
        "The preload is alone: it has neither the module's RPATH nor scope.",
        missing(B),
        beta(),
        alpha(needs=NEEDS_B),
        init_py(local),
        ext(NEEDS_A, rpath=LIBS),
    )
    calls_back = alpha(uses="beta_fn"), ext(NEEDS_A, defines="beta_fn")
    yield S("cdll-binds-now", "ctypes adds RTLD_NOW to any mode.", NO_BETA, *calls_back, init_py(promote))
    yield S(
        "cdll-lazy-wins",
        "But when RTLD_LAZY is set as well, the loader is lazy.",
        LOADS,
        *calls_back,
        init_py(cdll(f"libs/{A}", "os.RTLD_LAZY")),
    )
    yield S(
        "cdll-in-function",
        "The way torch loads its global dependencies.",
        LOADS,
        alpha(),
        underlinked,
        init_py(
            "def _load_global_deps():",
            '    name = "libalpha" + (".dylib" if sys.platform == "darwin" else ".so.1")',
            '    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "libs", name)',
            f"    ctypes.CDLL(path, mode={GLOBAL})",
            "_load_global_deps()",
        ),
    )
    yield S(
        "cdll-in-glob-loop",
        "Everything in a directory.",
        LOADS,
        alpha(),
        pathless,
        init_py('for path in sorted(glob.glob(os.path.join(HERE, "libs", "*.so*"))):', "    ctypes.CDLL(path)"),
    )
    yield S(
        "cdll-failure-caught",
        "An optional library is absent.",
        LOADS,
        alpha(),
        EXT,
        init_py("try:", "    " + cdll("libs/libgpu.so.1"), "except OSError:", "    pass"),
    )
    yield S(
        "cdll-failure-leaves-nothing",
        "A failed dlopen unloads the dependencies it had found.",
        missing(A),
        alpha(),
        beta(needs=A, uses="gamma_fn", runpath="$ORIGIN"),
        pathless,
        init_py("try:", "    " + cdll(f"libs/{B}"), "except OSError:", "    pass"),
    )
    yield S(
        "cdll-never-called",
        "The preloading function is not called.",
        missing(A),
        alpha(),
        pathless,
        init_py("def preload():", "    " + promote),
    )
    yield S(
        "cdll-other-platform",
        "The preload is for Windows only.",
        missing(A),
        alpha(),
        pathless,
        init_py('if sys.platform == "win32":', "    " + promote),
    )
    yield S(
        "cdll-too-late",
        "The module is imported before the preload.",
        missing(A),
        alpha(),
        pathless,
        init_py("from . import _ext", promote),
    )
    yield S(
        "cdll-in-submodule",
        "A helper module preloads, as numpy's _distributor_init does.",
        LOADS,
        alpha(),
        pathless,
        init_py("from . import _distributor_init"),
        text("pkg/_distributor_init.py", f"import ctypes, os\nHERE = os.path.dirname(__file__)\n{local}\n"),
    )
    yield S(
        "cdll-in-pth-file",
        "A .pth file preloads at start-up.",
        LOADS,
        alpha(),
        pathless,
        text("pkg.pth", f'import ctypes; ctypes.CDLL("$SITE/pkg/libs/{A}")\n'),
    )
    yield S(
        "library-path-set-too-late",
        "The loader read the variable at start-up.",
        missing(A),
        alpha(),
        pathless,
        init_py('os.environ["LD_LIBRARY_PATH"] = os.path.join(HERE, "libs")'),
    )
    yield S(
        "ld-preload-symbol",
        "LD_PRELOAD is global, and bound lazily.",
        LOADS,
        alpha("$PREFIX/opt", uses="beta_fn"),
        underlinked,
        env(LD_PRELOAD=f"$PREFIX/opt/{A}"),
    )
    yield S(
        "ld-preload-missing",
        "A missing LD_PRELOAD entry is only a warning.",
        LOADS,
        alpha(),
        EXT,
        env(LD_PRELOAD="/nonexistent/libgone.so"),
    )

    other = alpha("other/libs"), other_package(NEEDS_A, runpath=LIBS)
    yield S(
        "import-first",
        "Another package has loaded the soname, as `import torch` does.",
        LOADS,
        *other,
        init_py("import other"),
        pathless,
    )
    yield S("import-forgotten", "The same, without the import.", missing(A), *other, pathless)
    yield S(
        "import-too-late",
        "The same, with the import last.",
        missing(A),
        *other,
        init_py("from . import _ext", "import other"),
        pathless,
    )
    yield S(
        "import-stays-local",
        "Another package's symbols are not global.",
        NO_ALPHA,
        *other,
        init_py("import other"),
        underlinked,
    )
    yield S(
        "import-brings-subtree",
        "A reused library brings its dependencies into scope.",
        LOADS,
        beta("other/libs"),
        alpha("other/libs", needs=B),
        other_package(A, rpath=LIBS),
        init_py("import other"),
        ext(NEEDS_A, uses="beta_fn"),
    )
    yield S(
        "conflict-loaded-first",
        "An older copy of the soname is already loaded.",
        NO_ALPHA,
        stale_alpha("other/libs"),
        other_package(A, runpath=LIBS),
        init_py("import other"),
        alpha(),
        EXT,
    )
    yield S(
        "conflict-version",
        "The same, seen as a missing version.",
        "version `{ALPHA_2.0}' not found",
        alpha("other/libs", "alpha_fn@@ALPHA_1.0"),
        other_package(A, runpath=LIBS),
        init_py("import other"),
        alpha(defines="alpha_fn@@ALPHA_2.0"),
        ext(f"{A}(alpha_fn@ALPHA_2.0)", rpath=LIBS),
    )
    yield S(
        "conflict-not-imported",
        "The older copy is installed but not loaded.",
        LOADS,
        stale_alpha("other/libs"),
        other_package(A, runpath=LIBS),
        alpha(),
        EXT,
    )
    yield S(
        "conflict-rescues",
        "The copy loaded first is the good one.",
        LOADS,
        *other,
        init_py("import other"),
        stale_alpha("pkg/libs"),
        EXT,
    )
    yield S(
        "conflict-with-stdlib",
        "The standard library has loaded its own zlib.",
        NO_ALPHA,
        lib("pkg/libs/libz.so.1", "alpha_fn"),
        init_py("import zlib"),
        ext("libz.so.1(alpha_fn)", rpath=LIBS),
    )

    flags_global = "sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)"
    lazy = "sys.setdlopenflags(os.RTLD_LAZY)"
    save, restore = "saved = sys.getdlopenflags()", "sys.setdlopenflags(saved)"
    yield S(
        "dlopenflags-global",
        "Another package is imported with RTLD_GLOBAL.",
        LOADS,
        *other,
        init_py(save, flags_global, "import other", restore),
        underlinked,
    )
    yield S(
        "dlopenflags-global-too-late",
        "A second import does not reopen it.",
        NO_ALPHA,
        *other,
        init_py("import other", flags_global, "import other"),
        underlinked,
    )
    yield S("dlopenflags-lazy", "Lazy binding forgives a missing function.", LOADS, init_py(lazy), underlinked)
    yield S(
        "dlopenflags-lazy-restored",
        "The flags are restored before the import.",
        NO_ALPHA,
        init_py(save, lazy, restore),
        underlinked,
    )
    yield S(
        "dlopenflags-lazy-data",
        "It never forgives missing data.",
        "undefined symbol: {alpha_var}",
        init_py(lazy),
        ext(uses="data:alpha_var"),
    )
    yield S(
        "dlopenflags-lazy-address",
        "Nor a function whose address is taken.",
        NO_ALPHA,
        init_py(lazy),
        ext(uses="address:alpha_fn"),
    )
    yield S(
        "dlopenflags-lazy-bind-now",
        "Nor an object linked with -z now.",
        NO_ALPHA,
        init_py(lazy),
        ext(uses="alpha_fn", flags="-Wl,-z,now"),
    )
    yield S(
        "dlopenflags-lazy-ld-bind-now",
        "Nor anything under LD_BIND_NOW.",
        NO_ALPHA,
        init_py(lazy),
        underlinked,
        env(LD_BIND_NOW="1"),
    )
    yield S(
        "lazy-library-not-rebound",
        "RTLD_NOW leaves a library that is already loaded alone.",
        LOADS,
        alpha("other/libs", uses="beta_fn"),
        ext(A, "other/_ext$SUFFIX", runpath=LIBS),
        init_py(save, lazy, "from . import _ext", restore, package="other"),
        init_py("import other"),
        pathless,
    )


def import_system(host):
    broken, not_found = {"uses": "alpha_fn"}, "No module named 'pkg.{_ext}'"
    no_init = "does not define module export function ({PyInit__ext})"
    tag = re.search(r"-(\w+)-", host.suffix)[1]
    yield S("suffix-abi3", "The stable-ABI suffix.", LOADS, ext(path="pkg/_ext.abi3.so"))
    yield S("suffix-bare", "The bare suffix.", LOADS, ext(path="pkg/_ext.so"))
    for name, about, old, new in [
        ("other-version", "Built for another Python.", tag, "35m"),
        ("free-threaded", "Built for the other threading model.", tag, tag[:-1] if tag.endswith("t") else tag + "t"),
        ("musl", "Built for musl.", "linux-gnu", "linux-musl"),
    ]:
        yield S(f"suffix-{name}", about, not_found, ext(path="pkg/_ext" + host.suffix.replace(old, new)))
    yield S(
        "leftover-for-other-version",
        "A broken file for another Python is never opened.",
        LOADS,
        ext(),
        ext(path="pkg/_ext" + host.suffix.replace(tag, "35m"), **broken),
    )
    yield S("tagged-shadows-broken-abi3", "The full tag wins.", LOADS, ext(), ext(path="pkg/_ext.abi3.so", **broken))
    yield S(
        "broken-abi3-shadows-bare",
        "There is no second try.",
        NO_ALPHA,
        ext(path="pkg/_ext.abi3.so", **broken),
        ext(path="pkg/_ext.so"),
    )
    yield S("extension-shadows-source", "Not even with a .py file.", NO_ALPHA, ext(**broken), text("pkg/_ext.py", ""))
    yield S(
        "package-shadows-extension",
        "A package wins over a module.",
        LOADS,
        ext(**broken),
        ext(path="pkg/_ext/__init__$SUFFIX"),
    )
    yield S(
        "namespace-does-not-shadow",
        "A directory without __init__ does not.",
        NO_ALPHA,
        ext(**broken),
        text("pkg/_ext/helper.py", ""),
    )
    yield S("init-misnamed", "The file was renamed.", no_init, ext(init="PyInit_original"))
    yield S("init-misnamed-bare", "The same, with the bare suffix.", no_init, ext(path="pkg/_ext.so", init="PyInit_a"))
    yield S(
        "init-in-dependency-bare",
        "A bare file's init function may be in a dependency too.",
        LOADS,
        alpha(init="PyInit__ext"),
        ext(A, "pkg/_ext.so", runpath=LIBS, init=None),
    )
    yield S("init-hidden", "The init function is not exported.", no_init, ext(init="hidden:PyInit__ext"))
    yield S(
        "init-in-dependency",
        "dlsym searches the module's dependencies.",
        LOADS,
        alpha(init="PyInit__ext"),
        ext(A, runpath=LIBS, init=None),
    )
    yield S(
        "init-only-global",
        "But not the global scope.",
        no_init,
        alpha(init="PyInit__ext"),
        init_py(cdll(f"libs/{A}", GLOBAL)),
        ext(init=None),
    )
    yield S(
        "musl-abi3-wheel",
        "An abi3 file name hides the C library.",
        missing("libc.musl-x86_64.so.1"),
        ext("libc.musl-x86_64.so.1", "pkg/_ext.abi3.so", libc=False),
    )
    yield S(
        "module-for-other-machine",
        "The file exists, and is reported as absent.",
        "{_ext.abi3.so}: cannot open shared object file",
        ext(path="pkg/_ext.abi3.so", edits=[wrong_machine]),
    )


GROUPS = (
    search_order,
    names_and_paths,
    bad_candidates,
    elf_files,
    thread_local_storage,
    versions,
    symbols,
    preloading,
    import_system,
)

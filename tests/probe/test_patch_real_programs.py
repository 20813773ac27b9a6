"""Real programs behave the same with all their functions, and their libraries', patched."""

import json
import re
import shutil
import struct
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from patching import BY_PATCH, only_x86_64, own_cache, patched_count

pytestmark = only_x86_64

PROGRAMS = Path(__file__).resolve().parent.parent / "programs"
# struct plan_header's count of windows, and struct code_window.
PLAN_HEADER = struct.Struct("32xQ")
WINDOW = struct.Struct("III4xBB6x32s32s")
MOVED_CALL, JUMP_SIZE, SHORT_JUMP_SIZE = 3, 5, 2


def library(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


def copy_with_names(weft, path):
    """A wildcard selects only functions that have names, so this names all in a stripped file."""
    sections = subprocess.check_output(["readelf", "-WS", path], text=True)
    text, size = (int(number, 16) for number in
                  re.search(r" \.text +PROGBITS +(\w+) \w+ (\w+)", sections).groups())
    named = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
    frames = subprocess.check_output(["readelf", "--debug-dump=frames,no-follow-links", path],
                                     text=True)
    starts = {*re.findall(r"FDE .* pc=(\w+)", frames)} - {*re.findall(r"(?m)^\w+", named)}
    (weft.folder / "names").write_text("".join(
        f"--add-symbol f{start:x}=.text:{start - text},function\n"
        for start in sorted(int(start, 16) for start in starts) if 0 <= start - text < size))
    weft.execute("objcopy", "@names", path, Path(path).name)
    return weft.folder / Path(path).name


def list_spare_bytes(plan):
    """Yields what programs/poisons.c needs for each window that keeps some original bytes."""
    [count] = PLAN_HEADER.unpack_from(plan)
    windows = list(WINDOW.iter_unpack(plan[-count * WINDOW.size:]))
    hosts = {window[2] for window in windows}
    for start, island, _, size, length, instructions, code in windows:
        used = SHORT_JUMP_SIZE if island else 2 * JUMP_SIZE if start in hosts else JUMP_SIZE
        if size > used and instructions[4 * length - 3] < MOVED_CALL:
            yield struct.pack("I4sII", start, code, start + used, size - used)


@pytest.fixture
def compare(weft, program):
    """
    Runs a command with every function of `files` and of libc patched, and with int3 in the rest of
    every window. Checks that it does what it does untraced, and returns the calls' counts.
    """
    cache = own_cache(weft)

    def run(files, *command, status=0, **options):
        files = [*files, library("libc.so.6")]
        counting = ["stat", *BY_PATCH, "--json", "-o", "counts", "--max-keys", 100000,
                    *(word for file in files for word in ("-e", f"uretprobe:{file}:*")), "--"]
        weft.run(*counting, "true")
        for file in files:
            notes = subprocess.check_output(["readelf", "-n", file], text=True)
            [plan] = cache.glob(re.search(r"Build ID: (\w+)", notes)[1] + "-*")
            (weft.folder / str(Path(file).stat().st_ino)).write_bytes(
                b"".join(list_spare_bytes(plan.read_bytes())))
        untraced = weft.execute(*command, status=status, **options)
        poisons = program("poisons", "-shared", "-fPIC", link="none")
        traced = weft.run(*counting, "sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {poisons}" exec "$@"',
                          "sh", *command, status=status, env={"SPARE_BYTES": str(weft.folder)},
                          **options)
        assert traced.stdout == untraced.stdout != ""
        assert re.sub(r"(?m)^(weft: |filled ).*\n", "", traced.stderr) == untraced.stderr
        assert int(re.search(r"filled (\d+) bytes", traced.stderr)[1]) > 1000
        assert "escaped" not in traced.stderr and "is not patched" not in traced.stderr
        rows = map(json.loads, (weft.folder / "counts").read_text().splitlines())
        more = re.search(r"(\d+) more events cannot be traced", traced.stderr)
        refused = traced.stderr.count("cannot trace") + (int(more[1]) if more else 0)
        assert refused < 0.01 * patched_count(traced.stderr)
        return Counter({row["name"].removesuffix("_entry"): row["count"] for row in rows
                        if row["name"].endswith("_entry")})

    return run


def test_python(weft, compare):
    python = copy_with_names(weft, "/usr/bin/python3")
    counts = compare([python], python, "-S", "-c", """if 1:
        import decimal, json, re, threading, zlib
        text = json.dumps({str(n): [n ** 9, n / 7, "é" * (n % 5)] for n in range(300)})
        print(zlib.crc32(text.encode()), sorted(set(re.findall(r"\\d{3}5\\b", text))))
        thread = threading.Thread(target=lambda: print(decimal.Decimal(2).sqrt()))
        thread.start()
        thread.join()
        print(1 // 0)""", status=1)
    assert counts["Py_BytesMain"] == 1 and counts["PyUnicode_New"] > 1000


def test_git(weft, compare):
    shutil.copytree(PROGRAMS, weft.folder / "files")
    counts = compare([copy_with_names(weft, "/usr/bin/git")], "sh", "-ec", """
        PATH=$PWD:$PATH
        export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z
        git() { command git -c user.name=A -c user.email=a@example.org "$@"; }
        cp -r files copy; cd copy
        git init -q -b main; git add .; git commit -qm first
        sed -i s/static/extern/ probed.c; git commit -qam second
        git repack -qad; git log --stat -p -1; git blame probed.c; git grep -c 'ma[il]'
        cd ..; rm -r copy""")
    assert counts["__libc_start_main"] > 8 and len(counts) > 1500


def test_sqlite(weft, compare):
    weft.environment["LD_LIBRARY_PATH"] = str(weft.folder)
    counts = compare([copy_with_names(weft, library("libsqlite3.so.0"))], "sqlite3", ":memory:", """
        create table t(n primary key, text);
        with recursive c(n) as (select 1 union all select n + 1 from c where n < 2000)
            insert into t select n, printf('%x-%.3f', n * n, n / 7.0) from c;
        create index i on t(text);
        select n % 7, count(*), max(text), json_group_array(n) filter (where n < 20) from t
            where text like '%1%' group by 1;
        select sum(n) over (order by text rows 3 preceding) from t limit 20;""")
    assert counts["sqlite3_step"] > 20 and len(counts) > 700


@pytest.mark.slow
def test_the_c_compiler(weft, compare):
    cc1 = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    cc1 = copy_with_names(weft, cc1)
    weft.execute("gcc", "-E", "-D_GNU_SOURCE", PROGRAMS / "probed.c", "-o", "probed.i")
    counts = compare([cc1], cc1, "-quiet", "-O2", "-fpreprocessed", "probed.i", "-o", "-")
    assert len(counts) > 5000
    # It has thousands of jump tables that lie end to end, and none may be read as part of another.
    assert max(plan.stat().st_size for plan in weft.folder.glob("cache/weft/*")) < 32 << 20


def test_a_cxx_program_that_clang_built_and_that_throws(program, compare):
    target = program("unwinds", compiler="clang++", link="none")
    counts = compare([target, library("libstdc++.so.6"), library("libgcc_s.so.1")], target,
                     status=7)
    assert counts["__cxa_throw"] >= 7


def test_a_rust_program_that_panics(weft, compare):
    weft.execute("rustc", "-O", PROGRAMS / "panics.rs")
    counts = compare([weft.folder / "panics", library("libgcc_s.so.1")], "./panics", status=101)
    assert counts["_Unwind_RaiseException"] == 6


def test_the_dynamic_linker(weft, compare):
    counts = compare(["/lib64/ld-linux-x86-64.so.2"], "iconv", "-f", "latin1", "-t", "utf-7",
                     input="a+b")
    assert counts["_dl_map_object"] > 0


def test_a_jvm_survives_probes_on_libc(weft, compare):
    (weft.folder / "Sum.java").write_text("""
        class Sum {
            public static void main(String[] words) {
                System.out.println(java.util.stream.LongStream.range(0, 3000000).parallel().sum());
                try { words = null; System.out.println(words.length); }
                catch (NullPointerException error) { System.out.println("caught"); }
            }
        }""")
    counts = compare([], "java", "-XX:-UsePerfData", "Sum.java")
    assert counts["pthread_create"] > 5

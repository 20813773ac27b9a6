"""The manual pages, as installed: against the command's own tables, weft.h, and their examples."""

import functools
import os
import re
import subprocess

import pytest

from manual import ROOT, blocks, differences
from project.test_docs import Reader, copy_programs, installed, needs_guest  # noqa: F401

SOURCES = sorted(path.stem for path in (ROOT / "man").glob("*.md"))
OPTION = r"(?<![\w-])--[a-z][a-z0-9-]*"
# Those that no table has.
BUILT_IN = {"-h, --help", "-V, --version"}
OF_PKG_CONFIG = {"--cflags", "--libs"}


@functools.cache
def output(*command):
    result = subprocess.run(command, check=True, text=True, capture_output=True,
                            env={"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "MANWIDTH": "80"})
    assert result.stderr == ""
    return result.stdout


def plain(path):
    return re.sub(r"\\f[BIR]|\\&", "", path.read_text()).replace("\\-", "-")


def documented_options(path):
    """Such as "-e, --event SELECTOR": the terms of a page's lists that are options."""
    terms = re.findall(r"^\.TP\n(.*)", plain(path), re.MULTILINE)
    return {option for term in terms if re.match(r"-\w, --|--", term)
            for option in re.split(r"(?<!^-\w), ", term)}


@pytest.fixture(scope="module")
def man(prefix):
    def find(page):
        return prefix / f"share/man/man{page[-1]}" / page

    return find


@pytest.fixture(scope="module")
def ask(prefix):
    return functools.partial(output, prefix / "bin/weft")


@pytest.fixture(scope="module")
def commands(ask):
    names = ask("--list-commands").split()
    assert len(names) > 30
    return names


def test_each_command_has_a_page_and_each_page_a_command(man, commands):
    assert {path.name for path in man("weft.1").parent.iterdir()} == {
        "weft.1", *(f"weft-{command}.1" for command in commands)}
    listed = re.findall(r"^\.TP\n([a-z].*)", plain(man("weft.1")), re.MULTILINE)
    assert sorted(", ".join(listed).split(", ")) == sorted(commands)
    for command in commands:
        assert re.search(rf"^weft {command}\b", plain(man(f"weft-{command}.1")), re.MULTILINE)


def test_pages_have_just_the_options_of_the_help(man, ask, commands):
    helps = {man("weft.1"): ask("-q", "--help")}
    for command in commands:
        page = man(f"weft-{command}.1").resolve()
        helps[page] = helps.get(page, "") + ask(command, "--help")
    for page, text in helps.items():
        options = set(re.findall(
            r"^  (?:    )?((?:-\w, )?--[\w-]+(?:\[=\S+| (?! )\S+)?)", text, re.MULTILINE))
        assert documented_options(page) - BUILT_IN == options, page.name


@pytest.mark.parametrize("page", [page for page in SOURCES if page.endswith(".1")])
def test_each_option_has_one_entry_that_begins_with_a_short_summary(man, page):
    entries = re.findall(rf"^\.TP\n(?:-\w, )?({OPTION}).*\n((?:[^.].*\n)+)", plain(man(page)),
                         re.MULTILINE)
    assert len(dict(entries)) == len(entries)
    summaries = [" ".join(text.split()).split(".")[0] for _, text in entries]
    assert [summary for summary in summaries if len(summary) > 70] == []


def help_lines(text):
    """Maps each option or other listed word of a --help to its summary."""
    return {term.strip(): summary for term, summary in re.findall(
        r"^(  .{26}|  .*(?=\n {30}))(?:  |\n {30})(\S.*)", text, re.MULTILINE)}


def test_each_line_of_help_is_the_first_sentence_of_its_entry(man, ask, commands):
    for command in None, *commands:
        name = f"weft-{command}" if command else "weft"
        page = plain(man(f"{name}.1")).replace("\\(aq", "'").replace("\\(dq", '"')
        entries = {term: re.split(r"\.(?: |$)", " ".join(text.split()))[0]
                   for term, text in re.findall(r"(?m)^\.TP\n(.*)\n((?:[^.].*\n)+)", page)}
        text = ask(command or "-q", "--help")
        assert help_lines(text).items() <= entries.items(), name
        assert set(re.findall(r"(?m)^  (?:-\w,|   ) (--[\w-]+)", text)) <= set(
            re.findall(OPTION, " ".join(help_lines(text))))
        assert [line for line in text.splitlines() if len(line) > 100] == []
        assert f"'man {name}'" in text.splitlines()[-1]


def test_help_describes_the_very_command(man, ask, commands):
    for command in commands:
        synopsis, description = ask(command, "--help").split("\n\n")[:2]
        forms = [line[len("Usage: "):] for line in synopsis.splitlines()]
        assert forms == re.findall(rf"^weft {command} .*", re.split(
            r"\.SH \w+", plain(man(f"weft-{command}.1")))[2], re.MULTILINE)
        assert description.startswith(f"weft {command} ")


def test_help_lists_the_words_that_errors_send_the_user_to_it_for(ask):
    def listed(command):
        return {term.split()[0] for term in help_lines(ask(command, "--help"))}

    def offered(line):
        return {row.split("\t")[1] for row in ask("__complete", "", line, "").splitlines()[2:]}

    assert len(offered("weft add-trigger --condition ")) == 6
    assert offered("weft add-trigger --condition ") <= listed("add-trigger")
    assert offered("weft add-trigger --action ") <= listed("add-trigger")
    assert {"notify", "exec:PROGRAM"} <= listed("record")
    assert listed("listen") == {"--json"}


def test_only_options_that_exist_for_lttngs_scripts_have_no_entry(ask, commands):
    """An option without an entry is missing from --help too, so nobody would find it."""
    hidden = set()
    for command in commands:
        hidden |= set(re.findall(OPTION, ask(command, "--list-options"))) - set(
            re.findall(OPTION, " ".join(help_lines(ask(command, "--help")))))
    assert hidden == set("""
        --auto-reclaim-memory --buffer-allocation --buffer-ownership --buffer-preallocation
        --buffers-global --buffers-pid --buffers-uid --exclude-name --mem-usage --no-consumer
        --no-truncate --no-wait --output --owner-uid --part-id --read-timer --set-url --shm-path
        --style --trace-format --url --watchdog-timer""".split())


def test_no_page_names_an_option_that_does_not_exist(man, ask, commands):
    known = {"--help", "--version", *OF_PKG_CONFIG, *ask("--list-options").split()}
    for command in commands:
        known.update(ask(command, "--list-options").split())
    for page in SOURCES:
        assert set(re.findall(OPTION, plain(man(page)))) <= known, page


def test_each_public_name_of_the_header_is_documented(man):
    header = (ROOT / "include/weft.h").read_text()
    names = set(re.findall(r"^#define (\w+)\(", header, re.MULTILINE))
    names.update(re.findall(r"^WEFT_(?:API|INLINE)_ .*?(\w+)\(", header, re.MULTILINE))
    names.update(re.findall(r"^struct (\w+)(?: \{|;)", header, re.MULTILINE))
    names = {name for name in names if not name.endswith("_")}
    assert {path.stem for path in man("libweft.3").parent.iterdir()} == {
        "libweft", "WEFT_DISABLE", *names}
    for name in names:
        body = plain(man(f"{name}.3")).split(".SH SYNOPSIS")[1]
        assert re.search(rf"\b{name}\b", body), name

    text = "".join(plain(man(page)) for page in SOURCES if page.endswith(".3"))
    constants = re.findall(r"^#define (\w+)\s+\d+$", header, re.MULTILINE)
    members = re.findall(r"^\t+[\w *]+?(\w*[a-z]);", header.split("/* ----")[0], re.MULTILINE)
    assert len(constants) > 15 and len(members) > 15
    assert {*constants, *members} <= set(re.findall(r"\w+", text))


def test_references_lead_to_pages(man):
    for page in SOURCES:
        for name, section in re.findall(r"(?i)\b((?:lib)?weft[\w-]*)\((\d)\)", plain(man(page))):
            assert man(f"{name}.{section}").exists(), f"{page}: {name}({section})"


@pytest.mark.parametrize("page", SOURCES)
def test_page_renders_without_warnings(man, page):
    text = output("groff", "-man", "-ww", "-Tutf8", "-P-cbou", man(page))
    assert [line for line in text.splitlines() if len(line) > 80 or "`" in line] == []
    needed = {"NAME", "DESCRIPTION", "EXAMPLES", "SEE ALSO"}
    needed |= {"SYNOPSIS", "OPTIONS", "EXIT STATUS", "ENVIRONMENT"} if page[-1] == "1" else set()
    assert needed <= set(text.splitlines())


def test_man_finds_every_name(prefix, man):
    pages = sorted((prefix / "share/man").glob("*/*"))
    index = output("lexgrog", *map(man, SOURCES))
    assert sorted(re.findall(r': "(\S+) - \w', index)) == sorted(page.stem for page in pages)
    for name in "weft_exit", "WEFT_EVENT", "weft-stop":
        assert name in output("man", "--warnings", "-M", prefix / "share/man", name)


@pytest.mark.parametrize("page", SOURCES)
def test_examples_work(sessions, prefix, installed, page):  # noqa: F811
    """A block with sudo is left out unless the tests run as root."""
    copy_programs(installed, sessions)
    reader = Reader(sessions, prefix, installed)
    count = 0
    for block in blocks(f"man/{page}.md"):
        assert not needs_guest(block), "an example must trace only its own processes"
        if block.file_name():
            (sessions.folder / block.file_name()).write_text(block.text)
        for command in block.commands() if "sudo " not in block.text or not os.geteuid() else []:
            status, text = reader.run(command)
            assert status == command.status, f"{command.text}\n{text}"
            assert not command.output or differences(command.output, text.splitlines()) == []
            count += 1
    assert count

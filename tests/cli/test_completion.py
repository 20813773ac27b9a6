"""Presses Tab in a real bash and a real zsh, on a terminal, with the installed scripts."""

import fcntl
import os
import re
import struct
import subprocess
import termios

import pytest

from conftest import ROOT
from harness import ALICE, TIMEOUT, await_readable

# Ctrl-T prints the line, and empties it. So a test waits for that, and never for a time.
SETUP = {
    "bash": r"""
        PS1='ready> '
        . /usr/share/bash-completion/bash_completion
        show() { printf '\n<<%s>>\n' "$READLINE_LINE"; READLINE_LINE=; }
        bind -x '"\C-t": show'
        bind 'set show-all-if-ambiguous on'
        bind 'set completion-query-items 0'
        bind 'set page-completions off'
    """,
    "zsh": r"""
        PS1='ready> ' LISTMAX=100000
        fpath=($XDG_DATA_DIRS/zsh/site-functions $fpath)
        autoload -U compinit && compinit -C -d $DUMP
        unsetopt list_ambiguous auto_menu
        show() { printf '\n<<%s>>\n' "$BUFFER"; BUFFER=; }
        zle -N show
        bindkey -e
        bindkey '^T' show
    """,
}
LEFT = "\x02"
HOSTILE = ["a$(touch pwned)", "b`touch pwned`", "c';touch pwned;'", 'd";touch pwned;"', "e!! *",
           "f\\", "g{x,y}>pwned"]


class Shell:
    def __init__(self, name, weft, prefix, user=None):
        self.weft = weft
        (weft.folder / ".zshrc").write_text(SETUP[name])
        self.terminal, other = os.openpty()
        fcntl.ioctl(other, termios.TIOCSWINSZ, struct.pack("4H", 5000, 200, 0, 0))
        # So that keys which are typed ahead are neither echoed nor edited by the terminal.
        modes = termios.tcgetattr(other)
        modes[3] &= ~termios.ICANON
        termios.tcsetattr(other, termios.TCSANOW, modes)
        options = {"bash": ["--rcfile", ".zshrc"], "zsh": ["-d"]}[name]
        weft.spawn("setsid", "--wait", "--ctty", name, *options, "-i", user=user, stdin=other,
                   stdout=other, stderr=other,
                   env={"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(weft.folder),
                        "TERM": "dumb", "HISTFILE": "", "XDG_DATA_DIRS": f"{prefix}/share",
                        "DUMP": f"{prefix}/zcompdump"})
        os.close(other)
        self.read("ready> ")

    def read(self, pattern):
        text = ""
        while not (found := re.search(pattern, text, re.DOTALL)):
            assert await_readable(self.terminal), text
            text += os.read(self.terminal, 65536).decode(errors="replace")
        return found

    def press(self, keys):
        os.write(self.terminal, f"{keys}\x14".encode())
        return self.read(r"\A(.*)\n<<(.*)>>\r*\n")

    def __call__(self, before, after=""):
        """The line after a Tab between the two."""
        return self.press(f"{before}{after}{LEFT * len(after)}\t")[2]

    def listed(self, line):
        return set(self.press(f"{line}\t")[1].split())

    def close(self):
        """The hang-up ends the shell."""
        os.close(self.terminal)


@pytest.fixture(params=SETUP)
def open_shell(request, sessions, prefix):
    shells = []

    def start(**options):
        shells.append(Shell(request.param, sessions, prefix, **options))
        return shells[-1]

    yield start
    for shell in shells:
        shell.close()


@pytest.fixture
def shell(open_shell):
    return open_shell()


@pytest.fixture(scope="module")
def shop(prefix, pkg_config, tmp_path_factory):
    path = tmp_path_factory.mktemp("completion") / "shop"
    subprocess.run(["gcc", ROOT / "examples/shop.c", *pkg_config("--cflags"),
                    prefix / "lib/libweft.a", "-pthread", "-o", path], check=True)
    return path.read_bytes()


@pytest.fixture
def with_shop(weft, shop):
    (weft.folder / "shop").write_bytes(shop)
    (weft.folder / "shop").chmod(0o755)


def check(shell, *cases):
    """In a case, Tab is pressed at the first |, and adds what lies before the second."""
    for case in cases:
        before, added, after = case.split("|")
        line = shell(before, after)
        assert line.split() == (before + added + after).split()
        assert after or line == before + added


def offered(weft, line):
    rows = weft.run("__complete", "", line, "").stdout.splitlines()
    assert rows[0] == "words"
    return {row.split("\t")[1].split()[0] for row in rows[2:]}


def test_commands_options_and_fixed_values(shell):
    check(
        shell,
        "weft doc|tor |", "weft -q enable-ro|tation |", "weft help wat|ch |", "weft --vers|ion |",
        "weft record --buf|fer-size |", "weft record --clock f|ast |",
        "weft record --clock=m|onotonic |", "weft record --stack=k|ernel |",
        "weft record --loglevel wa|rning |", "weft record -kt vpid,procn|ame |",
        "weft record -tperf:thread:task-c|lock |", "weft record --preload malloc,p|thread |",
        "weft record --do e|xec:|", "weft export --to p|erfetto |", "weft snapshot l|ist-output |",
        "weft add-trigger --action incr|-map-value |", "weft record --buffer-size ||",
        "weft nonsense --he||", "sudo weft record --unwind c|fi |",
    )
    assert {"record", "destroy"} <= shell.listed("weft ")


def test_files_and_programs(shell, weft, with_shop):
    (weft.folder / "my trace").mkdir()
    (weft.folder / "my-probes").touch()
    check(
        shell,
        r"weft view my|\ trace/|", r"weft view ~/my|\ trace/|", r"weft record -o my|\ trace/|",
        "weft record --probes my-|probes |", "weft report --html=my-|probes |",
        "weft events ./sh|op |", "weft record -e a:b --clock=fast -- ./sh|op |",
        "weft record -e a:b -- weft doc|tor |", "weft record ./sh|op |",
    )


def test_events_of_a_program(shell, with_shop):
    check(
        shell,
        "weft record -e shop:o|rder| -- ./shop", "weft stat --event=sto|ck:query| ./shop",
        "weft events ./shop -e 'shop:o|rder' |", "weft watch -e shop:order,ch|eckout| ./shop",
        "weft record -e shop:order,sto|ck:query| -- ./shop", "weft events shop:ca|che_miss| ./shop",
        "weft events ./shop -x shop:o|rder |", "weft record -e shop:o|| -- true",
        "sudo weft record -e shop:o|rder| -- ./shop", "weft record -e uprobe:./sh|op:|",
        "weft record -e uretprobe:./shop:run_t|ill |",
        "weft record -e uprobe:./shop:main,run_t|ill |", "weft watch -e uprobe:libc:getloada|vg |",
    )


def test_events_of_processes_and_traces(shell, weft, with_shop):
    weft.run("record", "-o", "trace", "-e", "stock:*", "--", "./shop")
    process = weft.spawn("./shop", "--stay-open", stderr=subprocess.STDOUT)
    assert process.stdout.readline()
    check(
        shell,
        f"weft record -p {process.pid} -e shop:ca|che_miss |",
        f"weft record -p {os.getpid()} -e shop:ca||", "weft record -a -e shop:cache_m|iss |",
        "weft view trace -e s|tock:query |", "weft report -e s|tock:query |",
    )


def test_the_kernels_names_need_no_root(open_shell):
    shell = open_shell(user=None if os.geteuid() else ALICE)
    check(
        shell,
        "sudo weft record -e sys|call:|", "sudo weft record -e syscall:read,getpp|id |",
        "sudo weft record -e kernel:sched_swi|tch |", "weft record -e sample:99|hz |",
        "weft record -e kretprobe:kernel_execv|e |", "weft enable-event -k --syscall getpp|id |",
    )


@pytest.mark.root
def test_root_also_gets_tracepoints_by_system_and_as_lttng_names_them(weft):
    assert offered(weft, "weft record -e kernel:irq_softirq_r") == {"kernel:irq_softirq_raise"}
    assert offered(weft, "weft stat -e kernel:irq:softirq_r") == {"kernel:irq:softirq_raise"}


def test_sessions_and_triggers(shell, weft):
    weft.do("create nightly --no-output", "add-trigger --name slow -e a:b --action notify")
    check(
        shell,
        "weft destroy n|ightly |", "weft enable-event -s n|ightly |", "weft view n|ightly |",
        "weft create n||", "weft remove-trigger s|low |", "weft listen s|low |",
    )


def test_hostile_names_stay_text(shell, weft):
    names = [*HOSTILE, "h\x1b]0;title\x07", "i\ntouch pwned"]
    source = "".join(f"void f{index}(void) {{}}\n" for index in range(len(names)))
    weft.execute("gcc", "-c", "-fPIC", "-xc", "-", "-o", "evil.o", input=source)
    weft.execute("objcopy", "evil.o", *(f"--redefine-sym=f{index}=zz{name}"
                                        for index, name in enumerate(names)))
    weft.execute("gcc", "-shared", "evil.o", "-o", "evil")
    for name in HOSTILE:
        for quote in "", "'", '"':
            typed = f"uprobe:./evil:zz{name[0]}"
            line = shell(f"weft record -e {quote}{typed}").removeprefix("weft record -e ")
            if quote and (quote in name or quote == '"' and "!" in name):
                assert line == quote + typed
            else:
                shell.press(f"printf '[%s]' {line} >|said\n")
                assert (weft.folder / "said").read_text() == f"[uprobe:./evil:zz{name}]"
    # Names that part at a quoted character leave a backslash, which must not undo the next one.
    check(shell, "weft record -e uprobe:./evil:zzg\\|{x,y\\}\\>pwned |")
    check(shell, "weft record -e uprobe:./evil:zzh||", "weft record -e uprobe:./evil:zzi||",
          "weft record -e uprobe:./evil:zz||")
    assert not (weft.folder / "pwned").exists()


def test_every_command_offers_the_options_of_its_help_and_does_nothing(weft):
    commands = weft.run("--list-commands").stdout.split()
    assert offered(weft, "weft ") == {"help", *commands}
    for command in commands:
        options = re.findall(r"(?m)^  (?:-\w,|   ) (--[\w-]+)", weft.run(command, "--help").stdout)
        assert offered(weft, f"weft {command} --") == {"--help", *options}
    for line in ["record -o out -e a -- touch out ", "create s -o out ", "events -o out ",
                 "recover --discard ", "destroy --all ", "view --viewer 'touch out' -e "]:
        weft.run("__complete", "", f"weft {line}", "")
    assert [*weft.folder.iterdir(), *weft.rundir.iterdir()] == []


def test_descriptions_and_choices_come_from_the_help(weft):
    for line, help_of in ("weft record --snapsh", ["record"]), ("weft rotat", ["-q"]):
        description = weft.run("__complete", "", line, "").stdout.split(" -- ")[1]
        assert f"  {description}" in weft.run(*help_of, "--help").stdout
    assert offered(weft, "weft regenerate ") == {"metadata", "statedump"}
    assert offered(weft, "weft add-map-channel --update-policy ") == {"per-event", "per-rule-match"}


def test_the_formats_that_export_offers_are_those_that_it_has(weft):
    complaint = weft.spawn(weft.path, "export").communicate(timeout=TIMEOUT)[1]
    assert offered(weft, "weft export --to ") == set(complaint.split()[-1].split("|"))


@pytest.mark.parametrize("start", [
    "record --preload", "record --on a:b --do", "record -t",
    "add-trigger --condition event-rule-matches --type",
])
def test_choices_that_no_table_has_are_ones_that_weft_takes(sessions, start):
    """With no scope, action or session, a command fails, but past its options."""
    def complaint(choice):
        process = sessions.spawn(sessions.path, *start.split(), choice)
        return process.communicate(timeout=TIMEOUT)[1]

    assert "'nonsense'" in complaint("nonsense")
    choices = [choice for choice in offered(sessions, f"weft {start} ") if choice[-1] != ":"]
    assert len(choices) > 2
    assert [choice for choice in choices if f"'{choice}'" in complaint(choice)] == []


@pytest.mark.parametrize("before, after", [
    ("", ""), ("weft", ""), ("weft -g ", "'"),
    ("weft record -e '", ""), ("weft record -e \\", "\\"),
    ("weft record -p x,, -e ,,:,", '"'), ("weft record -e uprobe::", ""), ("weft record - -- ", ""),
    ("weft record -e usdt:/dev/null:", ""), ("weft view --=", "-t"), ("weft record -e '\n", ""),
    ("weft record -e a", " -- fifo"), ("weft record -e uprobe:./fifo:", ""),
    ("weft view fifo -e ", ""),
])
def test_any_line_is_taken(weft, before, after):
    os.mkfifo(weft.folder / "fifo")
    assert weft.run("__complete", ":=", before, after).stderr == ""

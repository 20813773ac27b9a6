"""Valid inputs for each fuzz target, from a real weft where that writes them.

As a program: seeds.py BUILD TARGET FOLDER fills FOLDER/corpus, and writes FOLDER/dictionary.
"""

import os
import re
import shutil
import signal
import socket
import struct
import sys
from pathlib import Path

from harness import NO_RSEQ, Weft, open_folder
from ctf.test_foreign_traces import Forgery

ROOT = Path(__file__).resolve().parents[2]
PART_END = b"\n--part--\n"
TARGETS = {}


def target(*sources):
    """The strings in these sources are the target's dictionary."""

    def register(function):
        TARGETS[function.__name__] = function
        function.sources = sources
        return function

    return register


def encoded(*texts):
    return [text.encode() for text in texts]


@target("event/selector.c", "event/probe_spec.c", "event/perf_event.c", "runtime/event/context.c",
        "event/context_options.c", "event/level.c")
def selectors(weft, build):
    return encoded(
        "eshop:order,refund,syscall:read,write\nxrefund,kernel:sched_*\nlinfo",
        "xuprobe:libc:free\nekernel:sched:sched_switch,tracepoint:irq:*,user:perf:x\nL4",
        'euretprobe:./a.out:"f(int, char)",ns::g<a,b>\nfsize=$arg1:u64',
        "euprobe:libc:malloc+0x10\nnallocation", "ekprobe:vfs_*,usdt:libc:libc:setjmp",
        "ep:group/name /bin/true:0x1040(0x20) a=%di\ner8:back vfs_read $retval\ne-:group/name",
        "esample:cpu-clock,page-faults\ncvpid,procname,perf:thread:L1-dcache-load-misses",
    )


@target("rule/filter_parser.c", "runtime/event/context.c", "base/units.c")
def expressions(weft, build):
    text = "a > 7"
    nodes = [(4, 0, 0, 0, 1, 0), (0, 0, 4, 0, 0, 7), (19, 4, 2, 0, 1, 0)]
    return [*encoded(
        "id > 5 && s in (\"saffron\", 'co*') || !(a & 3 == 1)",
        "list[a + 1] * -b / (c % 7) << 2 >= ~d ^ 0x2a | 052\n\nraw[0] != 4k",
        "e == 0.1f || f - 4.5e3 < reals[1] /* why */ && g == true // so",
        "state == \"OP*\" && t <= s && $ctx.procname != \"a\\*\" && $ctx.vtid >> 1",
        "duration > 50ms && $entry.id == 'x' && $exit.ret < 0", "d + 1",
    ), text.encode() + PART_END + b"".join(struct.pack("<BBHHHQ", *node) for node in nodes)]


@target("probe/fetch_parser.c", "kernel/attach/registers.h", "../tests/fuzz/fetches.c")
def fetches(weft, build):
    return encoded(
        "0\na=+8(-0x10($stack2)):s16\n@probed+4:x8[4]\n\\42\n$comm\n@0x1000:symbol",
        "1\n$retval:u32\nb=+u0($arg2):ustring\n+4($arg7):b3@2/32",
        "4+\nr=+0($retval):string\n+0($arg1):char[8]\n@+0x10\n$stack",
        "3+\nsample->next->name\nsample->low\nsample->inner.phase\n$arg1->tag\nsample->list",
        "4\ncount:u8\ntext\n$retval->high",
        "6-4@%eax 8@-8(%rbp) 8f@8+probed(%rip) 2@(%rax,%rdx,4) 1@$5 8@[sp, 8]\nx=+0($arg2):u8",
    )


@target("kernel/attach/tracefs.c", "kernel/sources/tracepoints.c")
def formats(weft, build):
    def tracefs(*fields):
        lines = [f"\tfield:{field};\toffset:{8 * n};\tsize:{size};\tsigned:{n % 2};\n"
                 for n, (field, size) in enumerate([("int common_pid", 4), *fields])]
        return (b"sched:example\nsyscalls:sys_enter_read\nkmem:kfree\n" + PART_END
                + f'name: example\nID: 316\nformat:\n{"".join(lines)}\nprint fmt: ""\n'.encode())

    return [
        tracefs(("char comm[16]", 16), ("pid_t pid", 4), ("int prio", 4), ("unsigned long ip", 8)),
        tracefs(("__data_loc char[] name", 4), ("__rel_loc u64[] ids", 4), ("u8 mac[5+1]", 6)),
        tracefs(("const char * path", 8), ("enum pid_type kind", 4), ("void * args[2]", 16)),
    ]


@target("runtime/event/declaration.c", "binary/usdt_markers.c", "binary/elf_object.c",
        "binary/elf_file.c")
def notes(weft, build):
    source = """#include <sys/sdt.h>
        #include <weft.h>
        WEFT_EVENT(shop, order, WEFT_U64(id), WEFT_STRING(item), WEFT_ARRAY(F32, sizes));
        WEFT_SPAN(shop, pay, WEFT_TEXT(card));
        int table[4];
        void step(long i) { DTRACE_PROBE3(shop, step, i, table[1], 42); }
    """
    small = "-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16"
    for name, flags in ("object", ["-c"]), ("library", small):
        weft.execute("gcc", "-Os", "-fPIC", f"-I{ROOT}/include", *flags, "-o", name, "-xc", "-",
                     input=source)
    return [(weft.folder / name).read_bytes() for name in ("object", "library")]


def shop(build):
    return "taskset", "-c", min(os.sched_getaffinity(0)), build / "examples/shop"


def trace_parts(weft, *arguments, **options):
    """In the order of traces.c."""
    path = weft.new_trace()
    weft.run("record", "-o", path, *arguments, **options)
    folder = max((file.parent for file in path.rglob("metadata")),
                 key=lambda trace: "kernel" in trace.name)
    streams = sorted((file.read_bytes() for file in folder.glob("*_*")), key=len)
    sides = [path / "weft" / name for name in ("threads", "symbols")]
    times = [event["time_ns"] for event in weft.json("view", path)]
    return [b" ".join((folder / "metadata").read_bytes().split()), *[b"", b"", *streams][-2:],
            *(side.read_bytes() if side.exists() else b"" for side in sides),
            b"%d %d\n" % (times[len(times) // 3], times[len(times) // 2])]


def traces(weft, build):
    made = [trace_parts(weft, "--", *shop(build)),
            trace_parts(weft, "-e", "stock:*", "--stack", "-t", "procname", "--", *shop(build))]
    if os.geteuid() == 0:
        made.append(trace_parts(
            weft, "-e", "kernel:sched_switch,sched_waking,syscall:execve,openat,clock_nanosleep",
            "--", "sleep", "0.001"))
        shutil.copy(build / "examples/shop", weft.folder)
        made.append(trace_parts(weft, "-e", "uretprobe:./shop:run_till", "--stack", "--", "./shop",
                                env={"LD_LIBRARY_PATH": str(build / "src")}))
    for order in "<>":
        forgery = Forgery(order)
        forgery.switch(100, b"swapper/0", 0, 0, b"reader", 10)
        forgery.event(130, 2, 8, "B Q H", 3, 4096, 7)
        forgery.switch(140, b"reader", 10, 1, b"writer", 11)
        forgery.event(440, 1, 4, "I", 10)
        forgery.event(450, 4, 2, "B H B", 1, 80, 2)
        forgery.put(2, "B H B H B", 3, 1, 4, 5, 9)
        forgery.switch(460, b"writer", 11, 0, b"reader", 10)
        forgery.event(465, 40, 8, "q", -11)
        folder = forgery.write(weft.new_trace())
        # Only one is in packets, whose sizes few changes would leave right.
        text = ((folder / "metadata").read_bytes() if order == ">"
                else " ".join(Forgery.METADATA.replace("ORDER", "le").split()).encode())
        stream = (folder / "channel0_0").read_bytes()
        made.append([text, stream, *4 * [b""], stream])
    return [*made, rare_trace()]


def rare_trace():
    """What no tracer here writes, in a packet that is longer than a decoder's first window."""
    text = b"""typealias integer { size = 8; } := u8; typedef string s; trace { byte_order = le; };
        clock { freq = 1000; }; stream { event.header := struct { u8 timestamp; }; };
        event { name = "a:b"; fields := struct { s names[2]; struct { u8 n; } in;
            struct { enum : u8 { x, y } tag; variant <tag> { s x; u8 y[tag]; } choice;
                floating_point { exp_dig = 8; mant_dig = 24; } real; } items[in.n]; }; };"""
    return [text, 4 * (b"\x01" + 1200 * b"a" + b"\0b\0\x02" + b"\0c\0real" + b"\x01\x07real")]


@target("ctf/read/tsdl/tsdl.c", "ctf/read/tsdl/tsdl_parser.c", "ctf/read/tsdl/tsdl_lexer.c",
        "ctf/read/schema.c", "ctf/read/layout.c",
        "ctf/common/format.h", "analysis/common/type_info.c")
def metadata(weft, build):
    return streams(weft, build)


@target()
def streams(weft, build):
    return [PART_END.join(parts) + bytes([command])
            for parts in traces(weft, build) for command in range(6)]


def patches(number, contents):
    """As in buffers.h."""
    return [struct.pack("<BI", number, run.start()) + run[0]
            for run in re.finditer(rb"[^\0](?:\0{0,40}[^\0])*", contents)]


def estate(weft, build, *options, locked=False):
    """What a session leaves if it is killed before it has drained anything."""
    weft.do(*options, "start")
    os.kill(weft.background()["s"], signal.SIGSTOP)
    weft.execute(*shop(build), env=NO_RSEQ if locked else {})
    weft.kill("s")
    [will] = weft.rundir.glob("weft-*/will-*")
    parts = patches(locked, weft.buffers()[locked].read_bytes()) + patches(2, will.read_bytes())
    weft.do("recover --discard")
    return PART_END.join(parts)


SMALL_CHANNEL = "enable-channel -u c --subbuf-size 4k --num-subbuf 4"


@target("runtime/event/declaration.c")
def rings(weft, build):
    everything = "enable-event -u -c c -a"
    plain = estate(weft, build, "create s", SMALL_CHANNEL, everything)
    # These take the place of a declaration, whose last name grows to fill its room.
    others = [b"event.13.lttng_ust_cyg_profile.func_entry.u64.", b"refused.13.shop.order.",
              b"event.13.shop.order.unwritten_u64.id.fixed3_text."]
    return [
        plain, *(re.sub(rb"event.13.shop.order[\w.]*",
                        lambda old: new.ljust(len(old[0]), b"a"), plain) for new in others),
        estate(weft, build, "create s --snapshot", SMALL_CHANNEL, everything,
               "add-context -u -t vpid -t vtid -t procname -t ip", locked=True),
        estate(weft, build, "create s", SMALL_CHANNEL,
               "enable-event -c c -e stock:* --stack --stack-size 256"),
    ]


@target()
def manifests(weft, build):
    left = estate(weft, build, "create s", SMALL_CHANNEL, "enable-event -u -c c stock:*",
                  "add-context -u -t vpid -t procname")
    stream = trace_parts(weft, "-e", "stock:*", "--", *shop(build))[2]
    return [left, left + PART_END + struct.pack("<BI", 3, 0) + stream + stream[:30]]


TRIGGERS = [
    "--name t --condition event-rule-matches --type user --name shop:* --exclude-name shop:x"
    " --filter id>1 --log-level INFO.. --capture id --action notify --rate-policy every:3",
    "--condition event-rule-matches --type user --action snapshot-session s --path out"
    " --max-size 1M --action stop-session s",
    "--condition session-consumed-size-ge --session s --threshold-size 1M"
    " --action rotate-session s",
    "--condition channel-buffer-usage-ge -s s -c c -d user -r 0.5 --action start-session s",
    "--condition event-rule-matches --type uprobe --location elf:/a:f --event-name e --action"
    " incr-map-value --session s --channel m --type kernel --key {event_name}{{x}}",
    "-e uretprobe:libc:read --fetch $arg1 --stack --action notify",
]


@target("control/config/saved_read.c", "control/config/saved_write.c",
        "control/config/session_config.c")
def saved(weft, build):
    weft.do("create a -o out", SMALL_CHANNEL, "enable-event -u -c c shop:* -x shop:x -f id>1",
            "enable-event -c c -e stock:query --stack", "add-context -u -t vpid",
            "track -u --vpid 1,2", "enable-rotation --size 1M", "save a -o .", "destroy",
            "create b --snapshot", "enable-event -u -a --loglevel INFO",
            "add-trigger " + TRIGGERS[0], "save b -o .", "destroy", "remove-trigger t")
    kernel = """<sessions><session><name>k</name><attributes><live_timer_interval>9
        </live_timer_interval></attributes><domains><domain><type>KERNEL</type><channels><channel>
        <name>c</name><events><event><name>e</name><type>KPROBE</type><attributes>
        <probe_attributes><symbol_name>f</symbol_name><offset>4</offset></probe_attributes>
        </attributes></event><event><name>u</name><type>USERSPACE_PROBE</type><attributes>
        <userspace_probe_function_attributes><binary_path>/a</binary_path><function_name>f
        </function_name></userspace_probe_function_attributes></attributes></event><event>
        <name>*</name><type>ALL</type></event></events><contexts><context><perf>
        <name>perf_cpu_page_faults</name></perf></context></contexts></channel></channels>
        <weft_map_channel><name>m</name></weft_map_channel></domain></domains></session></sessions>
    """
    files = [*((weft.folder / f"{name}.lttng").read_bytes() for name in "ab"), kernel.encode()]
    return [re.sub(rb"\n\s*", b"", file) for file in files]


@target("control/config/trigger_config.c", "control/config/rule_config.c", "trigger/trigger.c")
def commands(weft, build):
    """Each seed is a real command's request and its reply, overheard on their way."""

    def overhear(endpoint, line):
        directory = os.open(next(weft.rundir.glob(f"weft-*/control/{endpoint}")), os.O_PATH)
        path = f"/proc/self/fd/{directory}/socket"
        os.rename(path, path + "-real")
        with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as server:
            listener.settimeout(60)
            listener.bind(path)
            listener.listen()
            command = weft.spawn(weft.path, *line.split())
            with listener.accept()[0] as client:
                os.rename(path + "-real", path)
                header = client.recv(16, socket.MSG_WAITALL)
                size, = struct.unpack("4xI8x", header)
                request = header + client.recv(size, socket.MSG_WAITALL)
                server.connect(path)
                server.sendall(request)
                reply = b"".join(iter(lambda: server.recv(65536), b""))
                client.sendall(reply)
        os.close(directory)
        command.communicate()
        return request, reply

    weft.do("create s --snapshot -o out", "add-trigger --name first -e a:b --action notify")
    pairs = [overhear("session-s", line) for line in [
        "enable-channel -u c,d --subbuf-size 4k", "disable-channel -u d",
        "enable-event -u -c c shop:* -x shop:x -f id>1 --loglevel INFO",
        "enable-event -c c -e stock:query --stack", "disable-event -u -c c shop:*",
        "add-context -u -t vpid", "track -u --vpid 1,2", "add-map-channel n -t user", "start",
        "snapshot record -n a -m 64M", "snapshot del-output 1", "snapshot add-output out", "status",
        "show-maps", "destroy"]]
    pairs.append(overhear("hub", "add-trigger " + TRIGGERS[0]))
    # The rest are sent whether or not this user may trace the kernel, so one reply serves for all.
    pairs += [(overhear("hub", "add-trigger " + words)[0], pairs[-1][1]) for words in TRIGGERS[1:]]
    pairs += [overhear("hub", "list-triggers"), overhear("hub", "remove-trigger t")]
    return [request + PART_END + reply for request, reply in pairs]


@target()
def live_server(weft, build):
    """The commands have their numbers in control/live/live_server.c."""

    def ask(command, form="", *values):
        body = struct.pack(">" + form, *values)
        return struct.pack(">QII", len(body), command, 0) + body

    text, _, stream, *_ = trace_parts(weft, "-e", "stock:*", "--", *shop(build))
    session, described, first = 1, 4, 5
    begin = (b"-" + ask(1, "QIII", 0, 2, 4, 1) + ask(2) + ask(8) + ask(3, "QQI", session, 0, 1)
             + ask(6, "Q", described) + ask(4, "Q", first) + ask(5, "QQI", first, 0, len(stream)))
    later = 2 * ask(4, "Q", first) + ask(7, "Q", session) + ask(4, "Q", 8) + ask(9, "Q", session)
    later += ask(3, "QQI", session, 0, 2)
    uuid = re.search(rb"uuid = .*?;", text)[0] + b"\n};\n"
    return [PART_END.join([uuid, stream, begin, bytes([change]) + later]) for change in b"adrc"]


def write_seeds(name, weft, build, folder):
    folder.mkdir(parents=True, exist_ok=True)
    seeds = {folder / f"seed-{n}": seed for n, seed in enumerate(TARGETS[name](weft, build))}
    for path, seed in seeds.items():
        path.write_bytes(seed)
    return list(seeds)


def dictionary(name):
    code = "".join((ROOT / "src" / source).read_text() for source in TARGETS[name].sources)
    strings = re.findall(r"""#include.*|'(?:\\.|.)'|"((?:\\.|[^"\\\n])*)\"""", code)
    words = {word for word in strings if 1 < len(word) < 32 and not re.search(r"\\| .* ", word)}
    limits = [*(1 << bits for bits in (31, 32, 63)), *((1 << bits) - 1 for bits in (31, 63, 64))]
    words |= {str(limit) for limit in limits}
    for binary in PART_END, *(struct.pack("<Q", limit) for limit in limits):
        words.add("".join(f"\\x{byte:02x}" for byte in binary))
    return "".join(f'"{word}"\n' for word in sorted(words))


def main(build, name, folder):
    build, folder = Path(build).resolve(), Path(folder)
    weft = Weft(build / "src/weft", open_folder(), open_folder("/dev/shm"))
    try:
        write_seeds(name, weft, build, folder / "corpus")
    finally:
        weft.close()
        shutil.rmtree(weft.folder)
        shutil.rmtree(weft.rundir)
    (folder / "dictionary").write_text(dictionary(name))


if __name__ == "__main__":
    main(*sys.argv[1:])

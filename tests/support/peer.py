"""Runs scripts through real LTTng, or through weft in its place."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from harness import Trace, Weft, open_folder, wait_until

# A daemon of root's would trace the whole machine.
USER = 61003 if os.geteuid() == 0 else None
PRELUDE = """
    t() { if "$tool" "$@" >>log 2>&1; then echo "ok: $1"; else echo "failed: $1"; fi; }
    begin() { t create s -o "$PWD/out"; }
    run() { t start; twin "${1:-0}" "${2:-8}"; t stop; }
    await() { for _ in $(seq 500); do "$@" >/dev/null 2>&1 && return; sleep 0.02; done; false; }
    is() { "$tool" list "$1" | grep -q "\\[$2\\]"; }
"""


@contextlib.contextmanager
def running_lttng(program):
    """Runs scripts for a user who has a session daemon, and a home that it knows."""
    peer = Weft(shutil.which("lttng"), open_folder(), Path("/nonexistent"))
    peer.twin = program("twin", "-DPEER_LTTNG", f"-I{Path(__file__).parents[1]}/programs",
                        "-Wl,--no-as-needed", "-llttng-ust", "-llttng-ust-common", link="none")
    daemon = peer.spawn("lttng-sessiond", "--no-kernel", user=USER, stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL)
    wait_until(lambda: peer.spawn(peer.path, "-n", "list", user=USER).wait() == 0)
    yield peer
    daemon.terminate()
    daemon.wait()
    peer.close()
    shutil.rmtree(peer.folder)
    for left in Path("/dev/shm").glob(f"lttng-ust-wait-*-{USER}"):
        left.unlink()


def run_script(tool, twin, script):
    """Gives what succeeded, and the events of each trace, chunk or snapshot that has any."""
    folder = open_folder(tool.folder)
    result = tool.execute("bash", "-c", f"cd {folder}; tool={tool.path} PATH={twin.parent}:$PATH\n"
                          f"{PRELUDE}{script}", user=USER)
    parts = [[(event.name, dict(event), event.context) for event in Trace(path).all]
             for path in folder.glob("out/**/ust") if any(path.rglob("metadata"))]
    return result.stdout.splitlines(), sorted(filter(None, parts), key=repr), folder

"""Run inside gdb: prints the stack at each stop as a line of JSON."""

import json

import gdb

gdb.execute("set backtrace past-main on")
gdb.execute("set backtrace past-entry on")
gdb.execute("handle SIGUSR1 nostop noprint pass")
gdb.execute("run")
while gdb.selected_inferior().pid:
    frames, frame = [], gdb.newest_frame()
    while frame:
        # Frames that gdb infers for tail calls are on no stack.
        if frame.type() != gdb.TAILCALL_FRAME:
            frames.append([frame.pc(), frame.name(), frame.find_sal().line or None])
        frame = frame.older()
    print("stack:", json.dumps(frames))
    gdb.execute("continue")

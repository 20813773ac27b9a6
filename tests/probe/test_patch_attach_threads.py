"""An attach leaves the threads of a process, their waits and their signals as they were."""

import os
import signal

import pytest

from attaching import ATTACHES
from harness import wait_until

WAITS = "epoll_wait epoll_pwait sigtimedwait sigsuspend nanosleep poll pselect recv read".split()


# Threads in windows


def test_signal_frames_are_moved_out_of_a_window(target):
    assert target("park") == 2
    recorder = target.attach(functions="load_from")
    # Each thread checks the function's result, after its handler has returned into it.
    target("join")
    assert recorder.stop().lost == 0
    target.end()


def test_signal_frames_may_return_to_a_trampoline_long_after_the_end(target):
    recorder = target.attach(functions="load_from")
    assert target("park") == 2
    assert recorder.stop().values("load_from_entry", "ip") != []
    for _ in range(3):
        target.visit()
    target("join")
    target.end()


@pytest.mark.slow
def test_busy_threads_survive_many_attaches(target):
    target("churn")
    for cycle in range(ATTACHES):
        libc = ["-e", "uretprobe:libc:malloc,free,pthread_*,usleep,mmap"] * (cycle % 5 == 4)
        assert "patched into the code" in target.visit(*libc, functions="dawdle,add")
    assert target("join") > 0
    assert target.changed_files() == []
    target.end()


# Interrupted waits


@pytest.mark.parametrize("wait", WAITS)
def test_no_wait_is_interrupted(target, wait):
    assert target(f"wait {wait}") == len(WAITS)
    wait_until(lambda: target.states() == {"S"})
    target.visit()
    wait_until(lambda: target.states() <= {"S", "Z"})
    # Each thread checks that its wait ends with this signal, and with its own mask.
    os.kill(target.pid, signal.SIGUSR1)
    assert target.answer() == 0
    target.end()


def test_a_stopped_process_stays_stopped(target):
    target("threads 3")
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: target.states() == {"T"})
    target.tell("add 3")
    target.visit()
    recorder = target.attach()
    wait_until(lambda: target.states() == {"T"})
    os.kill(target.pid, signal.SIGCONT)
    assert target.answer() == 12
    # If the process had run meanwhile, the recorder would have missed the calls.
    assert recorder.stop().values("add_exit", "ret") == [0, 4, 8]


QUIET_SIGNALS = [signal.SIGURG, signal.SIGWINCH, signal.SIGCHLD]


@pytest.mark.parametrize("numbers", [[signal.SIGUSR1], QUIET_SIGNALS], ids=["fatal", "quiet"])
def test_blocked_signals_stay_pending(target, numbers):
    for number in numbers:
        target(f"block {number:d}")
        os.kill(target.pid, number)
    target.check_recording()
    for count, number in enumerate(numbers):
        assert target(f"count {number:d}") == count
        target(f"unblock {number:d}")
    assert target(f"count {numbers[0]:d}") == len(numbers)


@pytest.mark.parametrize("handled", [1, len(QUIET_SIGNALS)])
def test_no_handler_gets_a_signal_from_weft(target, handled):
    for number in QUIET_SIGNALS[:handled]:
        target(f"count {number:d}")
    target.check_recording()
    assert target(f"count {QUIET_SIGNALS[0]:d}") == 0


def test_no_signal_is_lost_during_attaches(weft, target):
    target(f"count {signal.SIGRTMIN:d}")
    target("threads 2")
    sent = 0
    for _ in range(5):
        recorder = weft.spawn(weft.path, "stat", "-d", "1ms", *target.options())
        while recorder.poll() is None:
            # Real-time signals queue up, so each one counts.
            for _ in range(3):
                os.kill(target.pid, signal.SIGRTMIN)
            sent += 3
            target("pid")
        assert recorder.returncode == 0
    target("join")
    assert target(f"count {signal.SIGRTMIN:d}") == sent

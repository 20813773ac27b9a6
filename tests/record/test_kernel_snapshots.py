"""Snapshots of the kernel's rings, in sessions that trace no application."""


def test_snapshots_of_a_ring_that_is_being_lapped_hold_whole_records(host, program):
    host.execute("taskset", "-c", 1, host.path, "record", "--snapshot", "--buffer-size", "4M",
                 "-e", "syscall:faccessat", "-o", "trace",
                 "--", "taskset", "-c", 0, program("laps", link="none"), 30)
    snapshots = sorted(path.parent for path in (host.folder / "trace").glob("*/kernel"))
    assert len(snapshots) > 1
    # Taking an overwritten packet for an unfinished one drops all the packets after it.
    assert all(list(snapshot.glob("kernel/channel0_0")) for snapshot in snapshots)
    for snapshot in snapshots[:3]:
        calls = [(line["fields"]["dfd"], line["fields"]["filename"])
                 for line in host.json("view", snapshot)
                 if line["name"] == "syscall_entry_faccessat"]
        assert [n for n, _ in calls] == [calls[0][0] + i for i in range(len(calls))]
        assert all(path == chr(ord("a") + n % 26) * (2000 + n % 1999) for n, path in calls)

"""Plans are cached privately, and the cache can do no harm."""

import os
import shutil

import pytest

from harness import ALICE
from patching import BY_PATCH, only_x86_64, own_cache

pytestmark = only_x86_64


@pytest.fixture
def record(weft, probed):
    """Records a copy of a program, and checks the events."""
    probed(weft)

    def run(**options):
        trace = weft.record_unharmed(*BY_PATCH, "-e", "uretprobe:./probed:descend", "--",
                                     "./probed", "descend", 2, **options)
        assert trace.values("descend_exit", "ret") == [2, 4, 6]

    return run


def inodes(cache):
    return {plan.name: plan.stat().st_ino for plan in cache.iterdir()}


def test_plans_are_private_and_are_used_again(weft, record):
    cache = own_cache(weft)
    record()
    before = inodes(cache)
    assert before and cache.stat().st_mode & 0o777 == 0o700
    for plan in cache.iterdir():
        os.utime(plan, (0, 0))
    record()
    assert inodes(cache) == before and all(plan.stat().st_mtime for plan in cache.iterdir())


def flip(plan, at):
    return plan[:at] + bytes([plan[at] ^ 1]) + plan[at + 1:]


def test_a_damaged_plan_is_made_again(weft, record):
    cache = own_cache(weft)
    record()
    path = min(cache.iterdir(), key=lambda plan: plan.stat().st_size)
    plan = path.read_bytes()
    for damaged in [b"", plan[:20], plan[:-88], plan + bytes(88),
                    *(flip(plan, at) for at in (0, 8, 16, 31, 32, 100, len(plan) - 30))]:
        path.write_bytes(damaged)
        record()
        assert path.read_bytes() == plan


def test_an_edited_file_does_not_get_the_plan_of_its_build_id(weft):
    own_cache(weft)
    weft.execute("gcc", "-O2", "-xc", "-", "-o", "edited", input="""
        __attribute__((noipa)) int answer(void) { return 0x12345607; }
        int main(void) { return answer(); }""")
    arguments = [*BY_PATCH, "-e", "uretprobe:./edited:answer", "--", "./edited"]
    assert weft.record_unharmed(*arguments).values("answer_exit", "ret") == [0x12345607]
    path = weft.folder / "edited"
    path.write_bytes(path.read_bytes().replace(b"\x07\x56\x34\x12", b"\x07\0\0\0"))
    assert weft.record_unharmed(*arguments).values("answer_exit", "ret") == [7]


def test_a_directory_that_others_can_write_to_is_not_used(weft, record):
    cache = own_cache(weft)
    cache.mkdir()
    cache.chmod(0o777)
    record()
    assert inodes(cache) == {}


def test_root_leaves_the_cache_of_whoever_ran_sudo_alone(host, record):
    cache = own_cache(host)
    shutil.chown(cache.parent, ALICE)
    record(user=ALICE)
    for plan in cache.iterdir():
        os.utime(plan, (0, 0))
    (host.folder / "home").mkdir()
    record(env={"HOME": str(host.folder / "home")})
    assert {(plan.stat().st_uid, plan.stat().st_mtime) for plan in cache.iterdir()} == {(ALICE, 0)}
    assert inodes(host.folder / "home/.cache/weft").keys() == inodes(cache).keys()

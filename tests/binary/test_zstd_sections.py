"""Debug information that newer toolchains compress with zstd."""

import subprocess


def test_parameters_have_their_names_and_types(weft, probed):
    target = probed(weft)
    arguments = "events", "--fields", "-e", f"uprobe:{target}:add"
    plain = weft.run(*arguments).stdout
    subprocess.run(["objcopy", "--compress-debug-sections=zstd", target], check=True)
    assert "ZSTD" in subprocess.check_output(["readelf", "-t", target], text=True)
    assert weft.run(*arguments).stdout == plain
    subprocess.run(["objcopy", "--strip-debug", target], check=True)
    assert weft.run(*arguments).stdout != plain

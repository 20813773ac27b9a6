"""Writes small CTF 1.8 traces by hand."""

PRELUDE = """/* CTF 1.8 */
typealias integer { size = 8; } := u8;
typealias integer { size = 16; } := u16;
typealias integer { size = 32; } := u32;
typealias integer { size = 64; } := u64;
typealias integer { size = 8; encoding = UTF8; } := letter;
"""


def write_trace(weft, metadata, *streams, order="le", header=""):
    """Returns the trace's directory. `header` is the members of the packets' header."""
    folder = weft.new_trace()
    folder.mkdir()
    header = header and f"packet.header := struct {{ {header} }};"
    (folder / "metadata").write_text(
        f"{PRELUDE}trace {{ major = 1; minor = 8; byte_order = {order}; {header} }};\n{metadata}")
    for number, stream in enumerate(streams):
        (folder / f"stream{number}").write_bytes(stream)
    return folder

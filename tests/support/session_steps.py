"""What the tests of background sessions have in common."""

BEGIN = ["create s -o out", "enable-event -u 'test:*'"]


def chunks(weft, name="out"):
    return sorted((weft.folder / name / "archives").iterdir(),
                  key=lambda path: int(path.name.split("-")[-1]))


def add_channels(weft, count):
    names = [f"c{n}" for n in range(count)]
    weft.do(f"enable-channel -u {','.join(names)} --subbuf-size 4k",
            *(f"enable-event -u -c {name} test:item" for name in names))

"""Reads the manual's pages: their code blocks, the commands in those, their links and anchors."""

import re
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", "CONTRIBUTING.md",
         *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass
class Command:
    text: str
    output: list = field(default_factory=list)
    status: int = 0

    def is_unfinished(self):
        return self.text.endswith(("\\", "&&", "|")) or self.text.count("'") % 2


@dataclass
class Block:
    language: str
    text: str

    def file_name(self):
        """A block that is a file has its name in a comment on its first line."""
        named = re.match(r"(?:/\*|#) (\w+\.\w+)(?: \*/)?\n", self.text)
        return named[1] if named and self.language in ("c", "text") else None

    def commands(self):
        """`sh` has only commands. In `console` they follow a prompt, and the rest is output."""
        prompt = {"sh": "", "console": "$ "}.get(self.language)
        commands = []
        for line in self.text.splitlines() if prompt is not None else []:
            bare = re.sub(r"(^| +)# .*", "", line)
            if commands and commands[-1].is_unfinished():
                commands[-1].text += "\n" + bare
            elif not line.startswith(prompt):
                commands[-1].output.append(line)
            elif bare:
                commands.append(Command(bare.removeprefix(prompt)))
        for before, command in zip(commands, commands[1:]):
            if command.text == "echo $?":
                before.status = int(*command.output)
        return [command for command in commands if command.text != "echo $?"]


def blocks(page):
    return [Block(*found) for found in FENCED.findall((ROOT / page).read_text())]


def prose(path):
    return FENCED.sub("", path.read_text())


def links(path):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(path)))


def anchors(path):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)}


def shape(line):
    """What is left of a line without all that differs between runs."""
    for pattern, replacement in [
        # These come and go with a number: a histogram's bar, and a report's asides.
        (r" #+$|, \S+ times the median| \(\S+ times\)", ""),
        (r"0x[0-9a-f]+|\d+(?:[,.]\d+)*(?: (?:[num]?s|bytes|[KMG]iB)\b)?", "0"),
        (r"\b0 (event|snapshot)s\b", r"0 \1"),
        (r"\s+", " "),
    ]:
        line = re.sub(pattern, replacement, line)
    return line.strip()


def differences(shown, real):
    """The lines of either that have no like in the other.

    Order and repeats do not count, since threads and streams interleave. `...` in a line stands
    for any text, and alone for any further lines.
    """
    real = [line for line in real if line.strip()]
    unmet, extra = [], real
    for line in shown:
        pattern = re.compile(".*".join(map(re.escape, shape(line).split("..."))))
        if line.strip() and line != "..." and not any(map(pattern.fullmatch, map(shape, real))):
            unmet.append(f"shown, but not printed: {line}")
        extra = [other for other in extra if not pattern.fullmatch(shape(other))]
    return unmet + [f"printed, but not shown: {line}" for line in extra]

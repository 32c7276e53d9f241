"""Reads a pack from disk, with its base, skills and instructions, into one document."""

import re
from dataclasses import replace
from pathlib import Path

from domainpacks import documents, parsing
from domainpacks.compiler import compile_source
from domainpacks.documents import Lookup
from domainpacks.faults import refusal
from domainpacks.overlays import overlay
from domainpacks.source import Node
from domainpacks.spec import PackSpec

NAMES = ("pack.yaml", "pack.yml", "pack.json")
MAX_BASES = 8
MAX_FILES = 1000

_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


def load(path: Path | str, lookup: Lookup | None = None) -> PackSpec:
    """`path` is a pack's file, or a folder that holds one. Raises PackError."""
    return compile_source(read(path, lookup))


def read(path: Path | str, lookup: Lookup | None = None) -> Node:
    try:
        return _read(Path(path), lookup, ())
    except OSError as error:
        raise refusal(str(error.filename or path), None, f"{error.strerror}.") from None


def _read(path: Path, lookup: Lookup | None, above: tuple[Path, ...]) -> Node:
    file = _pack_file(path)
    folder = _Folder(file.parent)
    root = documents.parse(_bytes(file), str(file))
    folder.inline_instructions(root)
    folder.inline_skills(root)
    if not (base := documents.take_base(root)):
        return root
    if documents.PUBLISHED.fullmatch(base.value):
        return overlay(documents.published_base(base, lookup), root)
    if file.resolve() in above or len(above) >= MAX_BASES:
        raise base.refusal(f"`extends` goes in a circle, or through more than {MAX_BASES} packs.")
    if Path(base.value).is_absolute() or not (file.parent / base.value).exists():
        raise base.refusal(f"`extends` finds nothing at {base.value!r}, which must be relative to this file.")
    return overlay(_read(file.parent / base.value, lookup, (*above, file.resolve())), root)


def _pack_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    found = [path / name for name in NAMES if (path / name).exists()]
    if len(found) != 1:
        raise refusal(str(path), None, f"A pack's folder holds exactly one of {', '.join(NAMES)}.")
    return _Folder(path).inside(found[0])


def _bytes(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(parsing.MAX_BYTES + 1)


class _Folder:
    """The files beside a pack. None may lie outside its folder, or publishing could hand out the server's files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = self.entries = 0

    def inside(self, path: Path) -> Path:
        # Raises OSError for a dangling link and for a circle of links.
        path.stat()
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise refusal(str(path), None, "This leads out of the pack's folder.")
        return path

    def inline_instructions(self, root: Node) -> None:
        agent = root.child("agent")
        if not agent or not (named := agent.child("instructionsFile")):
            return
        if agent.child("instructions"):
            raise named.refusal("Give `instructions` or `instructionsFile`, not both.")
        if not isinstance(named.value, str) or not (self.path / named.value).is_file():
            raise named.refusal(f"`instructionsFile` finds no file at {named.plain()!r}.")
        del agent.value["instructionsFile"]
        agent.value["instructions"] = replace(named, value=self._text(self.path / named.value))

    def inline_skills(self, root: Node) -> None:
        if not (self.path / "skills").is_dir():
            return
        skills = [self._skill(entry) for entry in self._entries(self.path / "skills") if entry.is_dir()]
        written = root.child("skills") or replace(root, value=[])
        if isinstance(written.value, list):
            root.value["skills"] = replace(written, value=written.value + skills)

    def _skill(self, folder: Path) -> Node:
        file = folder / "SKILL.md"
        if not file.is_file():
            raise refusal(str(folder), None, "A skill's folder needs a SKILL.md.")
        match = _FRONT_MATTER.match(self._text(file))
        head = match and parsing.parse(match[1], str(file))
        if not match or not head or not isinstance(head.value, dict):
            raise refusal(str(file), 1, "A skill starts with its name and description between two `---` lines.")
        if (name := head.child("name")) and name.value != folder.name:
            raise name.refusal(f"A skill's name must be that of its folder, {folder.name!r}.")
        files = {path.relative_to(folder).as_posix(): self._text(path) for path in self._files(folder) if path != file}
        # The format's other keys, such as license and metadata, are for people and for other programs.
        declared = {key: head.value[key] for key in ("name", "description") if key in head.value}
        return replace(head, value=Node.of({"body": match[2].strip(), "files": files}, str(file)).value | declared)

    def _entries(self, folder: Path) -> list[Path]:
        entries = [path for path in self.inside(folder).iterdir() if not path.name.startswith((".", "__pycache__"))]
        self.entries += len(entries)
        if self.entries > MAX_FILES:
            raise refusal(str(folder), None, f"A pack's skills may have at most {MAX_FILES:,} files and folders.")
        return [self.inside(path) for path in sorted(entries, key=lambda path: path.name)]

    def _files(self, folder: Path) -> list[Path]:
        """Text files only: a model cannot load an image or a font, which a skill may carry for other programs."""
        files = []
        for entry in self._entries(folder):
            if entry.is_dir():
                files += self._files(entry)
            elif entry.is_file() and _is_text(entry):
                files.append(entry)
        return files

    def _text(self, file: Path) -> str:
        data = _bytes(self.inside(file))
        self.size += len(data)
        if self.size > parsing.MAX_BYTES:
            raise refusal(str(file), None, parsing.TOO_LARGE)
        return parsing.decode(data, str(file))


def _is_text(file: Path) -> bool:
    """As git decides it. UTF-16 counts as text, so that it is refused and not left out."""
    with file.open("rb") as stream:
        start = stream.read(8000)
    return b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))

"""A case as a file: read with the packs' own parser, and written so that it reads back the same."""

import re
from pathlib import Path

import yaml

from domainpacks import parsing
from domainpacks.checks import format
from domainpacks.faults import Fault, PackError, refusal
from hypha_core.jsontext import Json
from runs.evidence.format import Case

FOLDER = "cases"
SUFFIXES = (".yaml", ".yml", ".json")


def parse(data: bytes, file: str) -> Case:
    """Raises PackError, with the line of each fault."""
    root = parsing.parse(parsing.decode(data, file), file)
    if not isinstance(root.value, dict):
        raise root.refusal("A case is a mapping, with keys such as input, replies and expect.")
    case, faults = format.validate(Case, root.plain())
    if faults or not case:
        raise root.located(faults)
    return case if case.name else case.model_copy(update={"name": Path(file).stem})


def in_folder(pack: Path) -> list[Case]:
    """The cases beside a pack, at any depth. The faults of all files are raised together."""
    folder = (pack if pack.is_dir() else pack.parent) / FOLDER
    cases, faults = [], list[Fault]()
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and not file.is_dir():
            try:
                cases.append(parse(_bytes(file), str(file)))
            except PackError as error:
                faults += error.faults
    if faults:
        raise PackError(faults)
    return cases


def text_of(case: Case) -> str:
    document = case.model_dump(mode="json", exclude_defaults=True)
    return as_yaml({"name": case.name, "input": case.input, "expect": document["expect"], **document})


def as_yaml(document: Json) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=116)


def _bytes(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(parsing.MAX_BYTES + 1)
    except OSError as error:
        raise refusal(str(file), None, f"{error.strerror}.") from None


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True

    def text(self, text: str) -> yaml.ScalarNode:
        """PyYAML quotes by YAML 1.1, where `1e3` and `0o7` are not numbers, and where more characters end a line."""
        style = "|" if "\n" in text else None
        if not text.replace("\n", "").isprintable() or (style is None and re.match(r"[-+.]?\d", text)):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.text)

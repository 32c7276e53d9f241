"""Files that outlast a power cut."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from django.core.files.base import File
from django.core.files.storage import FileSystemStorage


class DurableStorage(FileSystemStorage):
    """A file is whole and on disk when `save` returns, and a full disk leaves no part of one behind."""

    def _save(self, name: str, content: File[Any]) -> str:
        target, root = Path(self.path(name)), Path(self.location)
        folders = [folder for folder in target.parents if folder.is_relative_to(root)]
        for folder in reversed(folders):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        # Beside the target, so that erasing a folder also takes what a crash left half written.
        with NamedTemporaryFile(dir=target.parent, delete=False) as draft:
            try:
                draft.writelines(content.chunks())
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).replace(target)
            finally:
                Path(draft.name).unlink(missing_ok=True)
        for folder in (*folders, root.parent):
            _sync(folder)
        return name


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

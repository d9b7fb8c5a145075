"""Writing a file all or nothing."""

import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a draft beside `path`, which takes its place only if nothing fails.

    A pipe or a device cannot be replaced, so it gets the draft's content once that is whole.
    """
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        with tempfile.TemporaryFile() as whole:
            yield cast(BinaryIO, whole)
            whole.seek(0)
            with open(path, "wb") as stream:
                shutil.copyfileobj(whole, stream)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        # The old file may be private, so the draft is until it has that file's group and mode.
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if target.exists() else 0o666)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            _copy_permissions(target, draft)
        os.replace(draft, target)
    except OSError as error:
        if error.filename is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None  # not the draft's name
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    if status.st_gid != new.stat().st_gid:
        try:
            shutil.chown(new, group=status.st_gid)
        except PermissionError:  # what the old group could do, ours must not
            mode &= ~stat.S_IRWXG
    new.chmod(mode)

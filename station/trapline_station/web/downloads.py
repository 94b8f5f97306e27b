"""Files that are made for one request."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from fastapi.responses import FileResponse
from starlette.background import BackgroundTask


def download(name: str, write: Callable[[Path], Mapping[str, str] | None]) -> FileResponse:
    """`write` makes the file, and may give headers. It is deleted once it has been sent."""
    scratch = tempfile.mkdtemp()
    try:
        headers = write(path := Path(scratch, name))
    except BaseException:
        shutil.rmtree(scratch)
        raise
    tidy_up = BackgroundTask(shutil.rmtree, scratch)
    return FileResponse(path, headers=headers, filename=name, background=tidy_up)

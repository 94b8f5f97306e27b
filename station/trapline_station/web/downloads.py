"""Files that last for one request, going either way."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

from fastapi import Request
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from trapline_station.web.access import Admin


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


def uploaded(suffix: str) -> Callable[..., AsyncIterator[Path]]:
    """A dependency: an admin's request body, as a file. Its content tells what it really is."""

    async def receive(_: Admin, request: Request) -> AsyncIterator[Path]:
        with tempfile.NamedTemporaryFile(suffix=suffix) as file:
            async for chunk in request.stream():
                file.write(chunk)
            file.flush()
            yield Path(file.name)

    return receive

"""Reads a document's files and URLs, and only those that the user allows."""

import os
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import Final
from urllib.parse import unquote_to_bytes, urlsplit

import httpx

from ..errors import SetupError
from ..hosts import Hosts

MAX_BYTES: Final = 32 * 2**20
MAX_FILES: Final = 2000
FETCH_SECONDS: Final = 20


def is_url(uri: str) -> bool:
    return uri.lower().startswith(("http://", "https://"))


def shown(uri: str) -> str:
    """A file's path, or a URL without the parts that may hold credentials."""
    parts = urlsplit(uri)
    if parts.scheme == "file":
        return os.fsdecode(unquote_to_bytes(parts.path))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def local_path(folder: Path, name: str | Path) -> Path:
    """A name that the locale cannot spell is taken to be UTF-8 on disk."""
    try:
        return (folder / name).resolve()
    except UnicodeEncodeError:
        return (folder / os.fsdecode(str(name).encode(errors="surrogateescape"))).resolve()


class Sources:
    def __init__(self, hosts: Hosts, folders: Sequence[Path]) -> None:
        self._hosts = hosts
        self._folders = [folder.resolve() for folder in folders]
        self._bytes_left = MAX_BYTES
        self._files_left = MAX_FILES

    def read(self, uri: str) -> bytes:
        if not self._files_left:
            raise SetupError(f"The document spans more than {MAX_FILES} files. Bundle it into one.")
        content = self._fetch(uri) if is_url(uri) else self._open(uri)
        if len(content) > self._bytes_left:
            raise SetupError(
                f"{shown(uri)} takes the OpenAPI document past {MAX_BYTES // 2**20} MiB."
                " Cut it down to the operations under test."
            )
        self._bytes_left -= len(content)
        self._files_left -= 1
        return content

    def _open(self, uri: str) -> bytes:
        if not uri.startswith("file:///"):
            raise SetupError(f"{shown(uri)} is neither a local file nor an HTTP URL.")
        path = Path(shown(uri)).resolve()
        if not any(path.is_relative_to(folder) for folder in self._folders):
            raise SetupError(
                f"{path} is outside the document's folder."
                " To allow it, add its folder to `openapi-folders` in the target file."
            )
        try:
            if not path.is_file():
                raise SetupError(f"There is no file {path}. Check the path of the document.")
            with path.open("rb") as file:
                return file.read(self._bytes_left + 1)
        except OSError as error:
            raise SetupError(f"Cannot read {path}: {error.strerror}.") from None

    def _fetch(self, url: str) -> bytes:
        content = bytearray()
        deadline = monotonic() + FETCH_SECONDS
        try:
            self._hosts.require(httpx.URL(url).host, "The OpenAPI document")
            with (
                httpx.Client(trust_env=False, timeout=FETCH_SECONDS) as client,
                client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as reply,
            ):
                if not reply.is_success:
                    fix = "Give the URL that it redirects to" if reply.is_redirect else "Check it"
                    raise SetupError(f"{shown(url)} answered {reply.status_code}. {fix}.")
                for chunk in reply.iter_bytes():
                    content += chunk
                    if len(content) > self._bytes_left:
                        break
                    if monotonic() > deadline:
                        raise httpx.ReadTimeout(f"it took more than {FETCH_SECONDS} s")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise SetupError(
                f"Cannot fetch {shown(url)}: {error}. Start its server, or name a saved copy."
            ) from None
        return bytes(content)

"""Downloading published files atomically from pinned commits, and verifying their checksums."""

import hashlib
import logging
import time
from codecs import BOM_UTF8
from collections.abc import Generator
from contextlib import closing
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

from mwp_harness._base.errors import UserError
from mwp_harness._base.files import replacing
from mwp_harness._base.progress import show_progress
from mwp_harness._base.text import MAX_FILE_BYTES
from mwp_harness.datasets.spec import Source

MAX_ATTEMPTS = 3
MAX_RETRY_DELAY = 30.0
_log = logging.getLogger(__name__)


class _TransferError(Exception):
    def __init__(self, cause: str, *, retry: bool = True, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.retry, self.retry_after = retry, retry_after


def verify_file(source: Source, path: Path, dataset_name: str) -> None:
    """Raise `UserError` unless `path` is the published file, apart from its line endings.

    A byte-order mark and blank lines are ignored too, since none of these changes a record.
    """
    content = path.read_bytes()
    if compute_blob_id(content) == source.blob:
        return
    lines = list(filter(bytes.strip, content.removeprefix(BOM_UTF8).splitlines()))
    for newline in (b"\n", b"\r\n"):
        joined = newline.join(lines)
        if source.blob in (compute_blob_id(joined), compute_blob_id(joined + newline)):
            return
    raise UserError(
        f"{path} is not the published file: it is truncated, corrupt or edited. Move it away, "
        f"then run `mwp fetch {dataset_name}`."
    )


def compute_blob_id(content: bytes) -> str:
    """Return the git blob id of `content`."""
    digest = hashlib.sha1(f"blob {len(content)}\0".encode(), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def download_file(source: Source, path: Path, timeout: float = 20.0, backoff: float = 1.0) -> None:
    """Download `source` to `path`, with retries and mirrors. Raise `UserError` if all fail."""
    causes = {}
    for url in source.urls:
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                with replacing(path) as temporary_path:
                    _download_to_file(url, temporary_path, path.name, timeout)
                    if compute_blob_id(temporary_path.read_bytes()) != source.blob:
                        raise _TransferError("the content is not the published file", retry=False)
                return
            except _TransferError as error:
                causes[url] = str(error)
                if not error.retry or attempt == MAX_ATTEMPTS:
                    break
                _log.warning("%s: %s; trying again.", path.name, error)
                time.sleep(min(MAX_RETRY_DELAY, max(error.retry_after, backoff * attempt)))
            except OSError as error:
                raise UserError(
                    f"Cannot write {path}: {error.strerror}. Choose another --data-dir, "
                    f"or put {url} there yourself."
                ) from error
    failures = "".join(f"\n  {url}: {cause}" for url, cause in causes.items())
    raise UserError(
        f"Could not download {path.name}:{failures}\nDownload it manually and save it as {path}"
    )


def _download_to_file(url: str, temporary_path: Path, name: str, timeout: float) -> None:
    with temporary_path.open("wb") as file, closing(_stream_response(url, name, timeout)) as chunks:
        for chunk in chunks:
            file.write(chunk)
            if file.tell() > MAX_FILE_BYTES:
                raise _TransferError("far larger than the published file", retry=False)


def _stream_response(url: str, name: str, timeout: float) -> Generator[bytes, None, None]:
    """Yield the body in chunks. A network error, unlike a disk error, is a `_TransferError`."""
    try:
        with urlopen(url, timeout=timeout) as response:
            expected_size, received_size = int(response.headers.get("Content-Length", 0)), 0
            with show_progress(name, expected_size) as advance:
                while chunk := response.read(1 << 16):
                    received_size += len(chunk)
                    advance(received_size, "")
                    yield chunk
    except HTTPError as error:
        retry_after = error.headers.get("Retry-After", "")
        raise _TransferError(
            f"HTTP {error.code}",
            retry=error.code in (408, 429) or error.code >= 500,
            retry_after=float(retry_after) if retry_after.isdecimal() else 0.0,
        ) from error
    except (URLError, ValueError) as error:
        raise _TransferError(f"no connection, {error}", retry=False) from error
    except (OSError, HTTPException) as error:
        raise _TransferError(str(error) or type(error).__name__) from error
    if received_size < expected_size:
        raise _TransferError(f"truncated after {received_size:,} of {expected_size:,} bytes")

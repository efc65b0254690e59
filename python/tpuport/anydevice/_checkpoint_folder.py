"""The folder of a run's checkpoints. Only single files are renamed, so it may be a bucket.

Where several processes run the script, each writes a part, and a checkpoint is whole once all are
there. Their folders may be one, or be merged before a resume.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import re
import sys
import threading
import uuid
from typing import Any

from . import _checkpoint_file
from ._checkpoint_file import CheckpointError, DamagedError
from ._checkpoint_parts import has_only_pieces, joined, only_pieces
from ._messages import warn
from ._slice import Place, is_launched
from ._team import team

_KEPT = 3
_NAME = re.compile(r"checkpoint-([0-9]{10})(?:\.part-[0-9]+-of-([1-9][0-9]*))?\.ckpt")


def _suffix(place: Place) -> str:
    return "" if place.size == 1 else f".part-{place.rank}-of-{place.size}"


class Folder:
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self._place = team().place
        self._partial = f"{_suffix(self._place)}.partial-"
        self._damaged: set[int] = set()
        self._read: tuple[int, Any] | None = None
        self._latest = 0  # the highest number that this run has seen or written
        self._writer: threading.Thread | None = None
        self._failure: Exception | None = None

    def file(self, number: int, place: Place | None = None) -> str:
        """By default, the one that this process writes."""
        name = f"checkpoint-{number:010}{_suffix(place or self._place)}.ckpt"
        return os.path.join(self.path, name)

    def first_file(self, number: int) -> str:
        """Of a checkpoint that is there."""
        return self.file(number, Place(0, self._counts().get(number, 1)))

    def peek(self) -> tuple[int, Any] | None:
        """The number and document of the newest whole checkpoint."""
        for number, count in sorted(self._counts().items(), reverse=True):
            if self._read is not None and self._read[0] == number:
                return self._read
            files = [self.file(number, Place(index, count)) for index in range(count)]
            if number not in self._damaged and all(map(os.path.exists, files)):
                try:
                    self._read = number, self._read_parts(files)
                    return self._read
                except DamagedError as error:
                    self._damaged.add(number)
                    warn(f"{files[0]} is damaged ({error}), so it is passed over")
        return None

    def claim(self) -> tuple[int, Any] | None:
        """Take the folder for this process, and hand over its newest whole checkpoint."""
        try:
            os.makedirs(self.path, exist_ok=True)
            self._lock()
            for name in os.listdir(self.path):
                if name.startswith(self._partial):
                    os.remove(os.path.join(self.path, name))
            self._latest = max(self._counts(), default=0)
            newest, self._read = self.peek(), None
        except OSError as error:
            raise CheckpointError(
                f"cannot keep checkpoints in {self.path} ({error}). Choose a folder that can be "
                "read and written."
            ) from error
        self._agree_on(0 if newest is None else newest[0])
        if newest is None and self._latest:
            warn(f"no checkpoint in {self.path} is whole, so training starts from the beginning")
        return newest

    def is_writing(self) -> bool:
        return self._writer is not None and self._writer.is_alive()

    def add(self, document: Any) -> None:
        """Start to write a checkpoint, on another thread."""
        has_written = self.wait() is not None
        with contextlib.suppress(ConnectionError):
            if not all(team().gather(int(has_written))) and self._place.size > 1:
                self._damaged.add(self._latest)  # so it takes the place of no whole one
        self._writer = threading.Thread(target=self._write, args=(document,), name="checkpoint")
        self._writer.start()

    def wait(self) -> str | None:
        """Wait for the writer, and give the file if it wrote one."""
        if self._writer is not None:
            self._writer.join()
        failure, self._failure = self._failure, None
        if failure is not None and not isinstance(failure, OSError):
            raise failure
        return self.file(self._latest) if failure is None else None

    def _counts(self) -> dict[int, int]:
        """How many parts each checkpoint should have, by its number."""
        names = os.listdir(self.path) if os.path.isdir(self.path) else []
        return {int(m[1]): int(m[2] or 1) for m in map(_NAME.fullmatch, sorted(names)) if m}

    def _read_parts(self, files: list[str]) -> Any:
        own = _checkpoint_file.read(files[self._place.rank % len(files)])
        if has_only_pieces(own):
            own = _checkpoint_file.read(files[0])
        others = map(_checkpoint_file.read, files[1:])
        # The processes of `launch` each have a document of their own.
        return joined(own, itertools.takewhile(has_only_pieces, others))

    def _agree_on(self, newest: int) -> None:
        self._latest = max(team().gather(self._latest))
        if len(set(team().gather(newest))) > 1:
            raise CheckpointError(
                f"the hosts do not have the same checkpoints in {self.path}. Copy every host's "
                "files to each, or choose a folder that they share."
            )

    def _in_use(self) -> CheckpointError:
        return CheckpointError(
            f"another run is using {self.path}. Stop it, or choose another checkpoint folder."
        )

    def _lock(self) -> None:
        """A POSIX lock ends with the process, and the workers that it forks do not inherit it."""
        path = os.path.join(self.path, f".lock{_suffix(self._place)}")
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        if sys.platform == "win32":
            return
        import fcntl

        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise self._in_use() from None

    def _write(self, document: Any) -> None:
        partial = os.path.join(self.path, self._partial + uuid.uuid4().hex)
        try:
            if self._place.rank > 0 and not is_launched():
                document = only_pieces(document)
            with open(partial, "xb") as file:
                _checkpoint_file.write(file, document)
                file.flush()
                os.fsync(file.fileno())
            self._publish(partial)
        except Exception as error:
            self._failure = error
            if self._place.size > 1:
                self._latest += 1  # the others have used this number
            with contextlib.suppress(OSError):
                os.remove(partial)
            if isinstance(error, OSError):
                warn(
                    f"cannot write a checkpoint to {self.path} ({error.strerror}); "
                    "the earlier ones are kept"
                )

    def _publish(self, partial: str) -> None:
        numbers = sorted(n for n in self._counts() if os.path.exists(self.file(n)))
        # A bucket has no locks between machines, but another run's checkpoints give it away.
        if max(numbers, default=0) > self._latest:
            raise self._in_use()
        os.rename(partial, self.file(self._latest + 1))
        self._latest += 1
        with contextlib.suppress(OSError):  # not every file system can sync a folder
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        whole = [number for number in numbers if number not in self._damaged]
        for number in whole[: 1 - _KEPT]:
            with contextlib.suppress(OSError):
                os.remove(self.file(number))

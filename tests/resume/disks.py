"""Compares the files that an interrupted training leaves with those of a whole one."""

import re
import shutil
from pathlib import Path


def files_in(folder):
    """The content of each file, or the target of a link, by its name without time stamps."""
    found = [path for path in sorted(Path(folder).rglob("*")) if "__pycache__" not in path.parts]
    files = {
        re.sub(r"\d{19}", "TIME", str(path.relative_to(folder))): _content(path) for path in found
    }
    assert len(files) == len(found), found
    return files


def _content(path):
    return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()


def emptied(folder):
    """As on a new machine."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def interrupted(forks, line, disk, folder, kills, keeps_disk=True, **options):
    """Runs the script in `disk` once for each kill, saving at every step, and then to its end."""
    emptied(disk)
    for kill in [*kills, None]:
        run = forks.run(*line, folder=folder, cwd=disk, kill=kill, minutes=kill and 0, **options)
        assert run.status == (-kill[0] if kill else 0), run.errors
        assert "anydevice: warning" not in run.errors, run.errors
        if kill and not keeps_disk:
            emptied(disk)
    return run

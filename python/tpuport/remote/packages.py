"""Hands the lines that the laptop planned to uv. src/env/lines.hpp describes them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

_INDEX = re.compile(r"(.*?) ?(--index (?:([\w.-]+)=)?|--find-links )(.*)")
_LOCAL = re.compile(r"(^|^-e |@ )(\.\.?/[^\[;]*?)(?=\[| ;|$)")
_USER = re.compile(r"(https?://)([^/:@]*)(?::([^/]*))?@(.*)")
_OVERRIDE = "--override "


def has_local_paths(plan: Mapping[str, Any]) -> bool:
    return any(_LOCAL.search(line) for line in plan["packages"])


def _text(lines: Iterable[str], root: Path) -> str:
    def absolute(found: re.Match[str]) -> str:
        return found[1] + Path(os.path.abspath(root / found[2])).as_uri()

    return "".join(_LOCAL.sub(absolute, line) + "\n" for line in lines)


def _project(lines: Iterable[str], root: Path, variables: dict[str, str]) -> str:
    """Only a project's file can tie a package to an index. Credentials go into `variables`."""
    known = {**os.environ, **variables}
    found = [match.groups() for match in map(_INDEX.fullmatch, lines) if match]
    names: dict[str, str] = {}
    dependencies, sources, indexes = [], {}, ""
    for requirement, option, given_name, written in sorted(found, key=lambda one: bool(one[0])):
        key = given_name or written
        if key not in names:
            names[key] = given_name or f"index{len(names)}"
            place = re.sub(r"\$\{(\w+)\}", lambda name: known.get(name[1], ""), written)
            if user := _USER.fullmatch(place):
                prefix = "UV_INDEX_" + re.sub(r"\W", "_", names[key]).upper()
                variables[prefix + "_USERNAME"] = unquote(user[2])
                variables[prefix + "_PASSWORD"] = unquote(user[3] or "")
                place = user[1] + user[4]
            url = json.dumps(place if "://" in place else os.path.abspath(root / place))
            indexes += f'[[tool.uv.index]]\nname = "{names[key]}"\nurl = {url}\n'
            indexes += "explicit = true\n" if requirement else ""
            indexes += 'format = "flat"\n' if option.startswith("--find-links") else ""
        if requirement:
            dependencies.append(requirement)
            sources[re.split(r"[^\w.-]", requirement)[0]] = names[key]
    tied = "".join(f'"{name}" = {{ index = "{index}" }}\n' for name, index in sources.items())
    return (
        f'[project]\nname = "your-project"\nversion = "0"\n'
        f"dependencies = {json.dumps(dependencies)}\n[tool.uv.sources]\n{tied}{indexes}"
    )


def write_input(
    plan: Mapping[str, Any], folder: Path, root: Path, secrets: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Gives the arguments and the variables for a `uv pip install` that runs in `folder`."""
    variables = {**secrets, "UV_INDEX_STRATEGY": "first-index"}
    limits = plan["constraints"]
    overrides = [line[len(_OVERRIDE) :] for line in limits if line.startswith(_OVERRIDE)]
    plain = [line for line in plan["packages"] if not _INDEX.fullmatch(line)]
    files = [
        ("--requirements", "pyproject.toml", _project(plan["packages"], root, variables)),
        ("--requirements", "packages.txt", _text(plain, root)),
        ("--constraints", "constraints.txt", _text((x for x in limits if x[0] != "-"), root)),
        ("--overrides", "overrides.txt", _text(overrides, root)),
    ]
    arguments = []
    for option, name, text in files:
        (folder / name).write_text(text)
        arguments += [option, name] if text else []
    return arguments, variables

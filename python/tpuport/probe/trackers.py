"""Keeps a trial run out of the user's experiment trackers and published models."""

from __future__ import annotations

import os
from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any

from . import imports
from .patching import Function, around

_SETTINGS = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # A plot's window would wait for someone to close it.
    "MPLBACKEND": "Agg",
}
_HUB_WRITES = (
    "create_branch",
    "create_commit",
    "create_tag",
    "delete_branch",
    "delete_file",
    "delete_files",
    "delete_folder",
    "delete_repo",
    "delete_tag",
    "preupload_lfs_files",
    "super_squash_history",
    "upload_file",
    "upload_folder",
    "upload_large_folder",
)


def _disable_wandb(wandb: Any) -> None:
    # An argument would win over the environment.
    @around(wandb, "init")
    def init(original: Function, *args: Any, **kwargs: Any) -> Any:
        return original(*args, **{**kwargs, "mode": "disabled"})

    around(wandb, "login")(lambda *_, **__: True)


def _drop_pushes(hub: Any) -> None:
    """`push_to_hub` would replace a published model with one that was trained for a few steps."""

    def create_repo(api: Any, repo_id: str, **_: Any) -> Any:
        return SimpleNamespace(repo_id=repo_id, url=f"{api.endpoint}/{repo_id}")

    def write(*_: Any, run_as_future: bool = False, **__: Any) -> Future[None] | None:
        done: Future[None] = Future()
        done.set_result(None)
        return done if run_as_future else None

    for name, method in {**dict.fromkeys(_HUB_WRITES, write), "create_repo": create_repo}.items():
        setattr(hub.HfApi, name, method)
        setattr(hub, name, getattr(hub.api, name))


def switch_off(scratch: str) -> None:
    store = "file://" + os.path.join(scratch, "mlruns")
    os.environ.update(_SETTINGS, MLFLOW_TRACKING_URI=store)

    def keep_mlflow_local(mlflow: Any) -> None:
        around(mlflow, "set_tracking_uri")(lambda original, *_, **__: original(store))

    imports.when_imported("wandb", _disable_wandb)
    imports.when_imported("mlflow", keep_mlflow_local)
    imports.when_imported("huggingface_hub.hf_api", _drop_pushes)

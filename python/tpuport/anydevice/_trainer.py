"""The Transformers Trainer saves and resumes by its own means. Its files become one checkpoint."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._backend import without_barriers
from ._checkpoint_file import mismatch
from ._patching import replaced
from ._resume import current_run
from ._runtime import backend

if TYPE_CHECKING:
    from ._stages import Stages


def train(trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
    """trainer.train(...), with the checkpoints of the folder, if there is one."""
    run = current_run()
    if run is None or run.is_in_loop() or not run.stages.begin():
        return trainer.train(*args, **kwargs)
    stages, saved = run.stages, run.stages.take_saved()
    with tempfile.TemporaryDirectory(prefix="checkpoint-") as folder:
        if saved is not None:
            _unpack(saved, trainer, Path(folder))
            if saved["status"] == "finished":
                stages.skip(saved)
                return _as_finished(trainer, folder, saved["result"])
            args, kwargs = (folder, *args[1:]), {**kwargs}
            kwargs.pop("resume_from_checkpoint", None)
        with _saving(trainer, stages):
            result = trainer.train(*args, **kwargs)
            final = {**_pack(trainer), "status": "finished", "result": list(result)}
            stages.finish(final, is_new=True)
    return result


@contextlib.contextmanager
def _saving(trainer: Any, stages: Stages) -> Iterator[None]:
    """A callback could only ask for a save among the script's own, which would rotate those out."""
    end_step = trainer._maybe_log_save_evaluate
    last_step = None

    def end_step_and_save(*args: Any, **kwargs: Any) -> None:
        nonlocal last_step
        end_step(*args, **kwargs)
        # An epoch's last step comes here twice. Resumed, it would skip the evaluation between.
        ends_epoch = trainer.state.epoch % 1 == 0 and trainer.state.global_step != last_step
        last_step = trainer.state.global_step
        if stages.is_due() and not ends_epoch and not trainer.control.should_training_stop:
            stages.save({**_pack(trainer), "status": "under way"})

    stages.start_clock()
    try:
        with replaced(trainer, "_maybe_log_save_evaluate", end_step_and_save):
            yield
    finally:
        stages.notice.stop_listening()


def _shapes(trainer: Any) -> dict[str, list[int]]:
    named = () if trainer.model is None else trainer.model.named_parameters()
    return {name: list(parameter.shape) for name, parameter in named}


def _pack(trainer: Any) -> dict[str, Any]:
    options = trainer.args
    own = options.output_dir, options.save_only_model, options.push_to_hub
    with tempfile.TemporaryDirectory(prefix="checkpoint-") as scratch:
        options.output_dir, options.save_only_model, options.push_to_hub = scratch, False, False
        try:
            with without_barriers(backend()):
                trainer._save_checkpoint(trainer.model_wrapped, None)
        finally:
            options.output_dir, options.save_only_model, options.push_to_hub = own
        (folder,) = Path(scratch).glob("checkpoint-*")
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {
            "shapes": _shapes(trainer),
            "files": [
                [path.relative_to(folder).parts, path.read_bytes()]
                for path in files
                if path.name != "training_args.bin"  # a pickle, which resuming does not need
            ],
        }


def _unpack(saved: dict[str, Any], trainer: Any, folder: Path) -> None:
    if saved.get("shapes") != _shapes(trainer):
        raise mismatch("its weights have other names or shapes")
    for parts, content in saved["files"]:
        path = folder.joinpath(*parts).resolve()
        if folder.resolve() not in path.parents:
            raise mismatch(f"it names the file {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _as_finished(trainer: Any, folder: str, result: list[Any]) -> Any:
    """Resumed at its last step, a Trainer would make one more."""
    from transformers.trainer_utils import TrainOutput

    trainer._load_from_checkpoint(folder)
    trainer.state = type(trainer.state).load_from_json(str(Path(folder, "trainer_state.json")))
    return TrainOutput(*result)

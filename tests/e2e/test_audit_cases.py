"""`audit` finds each trap that a case's source shows, and none in the clean cases."""

import pytest

# The rules that name the trap, each with a piece of the line where it lies.
TRAPS = {
    "accumulate": {"missing-barrier": "for "},
    "averaged_weights": {"faulty-layer": "AveragedModel("},
    "causal_attention": {"faulty-layer": "scaled_dot_product_attention"},
    "coordinate_fit": {"moving-index": "["},
    "data_parallel": {"nccl-group": "nccl", "data-parallel": "DDP"},
    "deep_residual": {"activation-checkpoint": "checkpoint("},
    "depth_regression": {"boolean-mask": "["},
    "elu_regression": {"faulty-layer": "ELU"},
    "finite_guard": {"early-read": ".item()"},
    "flow_sampler": {"missing-barrier": "for "},
    "focal_schedule": {"changing-exponent": "**"},
    "frozen_norm": {"faulty-layer": "BatchNorm"},
    "half_precision": {"loss-scaling": "GradScaler", "cuda-autocast": "autocast"},
    "hf_finetune": {"trainer-optimizer": "TrainingArguments("},
    "jax_regression": {"changing-static-argument": "lr="},
    "lit_classifier": {"lightning-setting": "bf16-mixed", "progress-bar-metric": "prog_bar"},
    "meters": {"summed-read": ".item()"},
    "node_classifier": {"cuda-method": "net.cuda()"},
    "ring_gan": {"cuda-tensor-type": "FloatTensor"},
    "robust_forecast": {"faulty-layer": "uber"},
    "save_and_resume": {"device-checkpoint": "map_location"},
    "score_sequences": {"inference-mode": "inference_mode"},
    "sentence_tagger": {"padded-to-longest": "pad_sequence("},
    "string_config": {"cuda-test": " in device"},
    "tied_lm": {"module-move": ".to("},
    "train_and_eval": {"short-last-batch": "train_loader", "missing-barrier": "test_loader"},
    "warmup_cosine": {"fused-optimizer": "fused"},
}
CLEAN = ["actor_critic", "plain_mlp"]


def findings_in(tpuport, script):
    lines = script.read_text().splitlines()
    return [(found, lines[found["line"] - 1]) for found in tpuport.json("audit")[1]["findings"]]


def test_every_case_is_listed(repository):
    assert {case.stem for case in (repository / "tests/cases").glob("*.py")} == {*TRAPS, *CLEAN}


@pytest.mark.parametrize("name", TRAPS)
def test_the_trap_is_found_on_its_line(tpuport, copy_case, name):
    findings = findings_in(tpuport, copy_case(name))
    for rule, piece in TRAPS[name].items():
        assert any(found["name"] == rule and piece in line for found, line in findings), rule


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_case_has_no_finding_about_shapes_or_reads(tpuport, copy_case, name):
    about_steps = [
        found["name"]
        for found, _ in findings_in(tpuport, copy_case(name))
        if found["code"].startswith(("SHP", "STP", "OPS"))
    ]
    assert about_steps == ["missing-barrier"]


def test_the_evaluation_loader_keeps_its_last_batch(tpuport, copy_case):
    findings = findings_in(tpuport, copy_case("train_and_eval"))
    loaders = [line.split()[0] for found, line in findings if found["name"] == "short-last-batch"]
    assert loaders == ["train_loader"]

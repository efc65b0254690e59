"""One list of releases, here and on the machine: the real uv, against indexes on the loopback."""

import json
import os
import subprocess
import sys

import pytest

from wheels import serve_index

PYTHON = "{}.{}".format(*sys.version_info)
#: What the agent does on a machine, with the plan and the project's folder as its arguments.
PREPARE = """
import json, os, pathlib, sys
from tpuport.remote import environment, programs
plan, root, secrets = json.loads(sys.argv[1]), pathlib.Path(sys.argv[2]), json.loads(sys.argv[3])
print(environment.prepare(plan, programs.Runner(sys.stderr.buffer.write), root, secrets))
"""
VERSIONS = """
import importlib.metadata as m, json
print(json.dumps({d.name: d.version for d in m.distributions()}))
"""


def versions(python):
    return json.loads(subprocess.check_output([python, "-I", "-c", VERSIONS]))


@pytest.fixture
def public(tmp_path_factory):
    with serve_index(tmp_path_factory.mktemp("public")) as index:
        index.add("jax", "0.7.0")
        index.add("tpu_info", "1.0")
        yield index


@pytest.fixture
def private(tmp_path_factory):
    with serve_index(tmp_path_factory.mktemp("private")) as index:
        yield index


@pytest.fixture(autouse=True)
def _laptop(public, monkeypatch, tmp_path_factory, write_files):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TPUPORT_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("TPUPORT_STATE_DIR", str(home / "state"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", public.url)
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    (home / "gcloud").write_text("#!/bin/sh\necho the run went on to rent >&2; exit 1\n")
    (home / "gcloud").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.path.dirname(sys.executable)}", prepend=":")
    write_files({"train.py": "import jax\n"})


@pytest.fixture
def build(tpuport):
    def run(*more):
        code, document = tpuport.json("env", "--no-libtpu", "--python", PYTHON, *more)
        assert code == 0, document
        return document

    return run


@pytest.fixture
def on_machine(tpuport, repository, tmp_path, tmp_path_factory):
    """Installs what `run` plans, as the agent does, and gives the releases."""

    def run(**secrets):
        passed = [word for name in secrets for word in ("--env", name)]
        _, plan = tpuport.json("run", "--dry-run", *passed, "train.py")
        assert plan["resolved"]
        lines = {key: plan[key] for key in ("packages", "constraints")}
        job = {"python": "", "version": plan["python_version"], "cpu_torch": False, **lines}
        home = tmp_path_factory.mktemp("machine")
        variables = {name: value for name, value in os.environ.items() if name not in secrets}
        variables |= {"HOME": str(home), "PYTHONPATH": str(repository / "python")}
        words = [sys.executable, "-c", PREPARE, json.dumps(job), tmp_path, json.dumps(secrets)]
        python = subprocess.check_output(words, env=variables, text=True).strip()
        stored = b"".join(file.read_bytes() for file in home.glob("**/envs/*/*.t*"))
        assert not any(value.encode() in stored for value in secrets.values())
        return versions(python)

    return run


def test_the_machine_gets_the_releases_of_the_proof_though_newer_ones_appear(
    build, on_machine, public, write_files
):
    public.add("einops", "0.8", requires=["inner"])
    public.add("inner", "1.0")
    write_files({"requirements.txt": "einops\n"})
    here = versions(build()["python"])
    public.add("inner", "2.0")
    public.add("jax", "0.8.0")
    assert on_machine() == here == {"jax": "0.7.0", "einops": "0.8", "inner": "1.0"}


def test_a_proof_with_the_users_own_python_decides_too(
    tpuport, on_machine, public, tmp_path_factory
):
    own = tmp_path_factory.mktemp("own")
    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, own], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--python", own, "jax"], check=True)
    public.add("jax", "0.8.0")
    tpuport("verify", "--python", own, "--time-limit", "0.01", "train.py")
    assert "resolving the packages" in tpuport("run", "--yes", "train.py").stderr
    assert on_machine() == {"jax": "0.7.0"}


def test_what_was_added_to_the_environment_goes_along(build, on_machine, public):
    public.add("lab", "1.0")
    build()
    build("--with", "lab")
    assert on_machine() == {"jax": "0.7.0", "lab": "1.0"}


def test_a_list_is_not_used_once_the_requirements_change(build, tpuport, public, write_files):
    build()
    write_files({"requirements.txt": "einops\n"})
    _, plan = tpuport.json("run", "--dry-run", "train.py")
    assert (plan["resolved"], plan["python_version"]) == (False, PYTHON)
    assert "einops" in plan["packages"]


def test_a_run_resolves_before_it_asks_for_a_machine(tpuport, public, write_files):
    public.add("einops", "0.8")
    write_files({"requirements.txt": "einops==0.1\n"})
    result = tpuport("run", "--yes", "train.py")
    assert result.returncode == 2
    assert "could not resolve the packages" in result.stderr


@pytest.mark.parametrize(
    "manifest",
    [
        {"requirements.txt": "--index-url URL\nlab-utils\n"},
        {"requirements.txt": "--extra-index-url URL\nlab-utils\n"},
        {"requirements.txt": "--find-links URL/lab-utils/\n-f URL/lab-core/\nlab-utils\n"},
        {
            "pyproject.toml": '[project]\ndependencies = ["lab-utils", "lab-core"]\n[tool.uv]\n'
            'index = [{ name = "lab", url = "URL", explicit = true }]\n'
            'sources = { lab-utils.index = "lab", lab-core.index = "lab" }\n'
        },
    ],
)
def test_the_public_index_is_never_asked_for_a_private_name(
    build, on_machine, public, private, write_files, manifest
):
    private.add("lab_utils", "1.0", requires=["lab-core"])
    private.add("lab_core", "1.0")
    public.add("lab_utils", "99.0")
    public.add("lab_core", "99.0")
    write_files({name: text.replace("URL", private.url) for name, text in manifest.items()})
    wanted = {"jax": "0.7.0", "lab_utils": "1.0", "lab_core": "1.0"}
    assert versions(build()["python"]) == on_machine() == wanted
    assert public.asked == {"jax"}


def test_two_private_indexes_leave_no_way_to_the_public_one(
    tpuport, build, on_machine, public, private, write_files, tmp_path_factory
):
    with serve_index(tmp_path_factory.mktemp("extra")) as extra:
        private.add("lab_utils", "1.0")
        private.add("lab_core", "99.0")
        extra.add("lab_core", "1.0")
        public.add("lab_gone", "99.0")
        lines = f"-i {private.url}\n--extra-index-url {extra.url}\nlab-utils\nlab-core\n"
        write_files({"requirements.txt": lines})
        wanted = {"jax": "0.7.0", "lab_utils": "1.0", "lab_core": "1.0"}
        assert versions(build()["python"]) == on_machine() == wanted
        write_files({"requirements.txt": lines + "lab-gone\n"})
        assert "could not resolve the packages" in tpuport("run", "--yes", "train.py").stderr
    assert public.asked == {"jax"}


def test_an_index_in_pips_settings_counts(build, public, private, write_files, monkeypatch):
    private.add("lab_utils", "1.0")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    write_files({"requirements.txt": "lab-utils\n"})
    assert f"lab-utils==1.0 --index {private.url}" in build()["pins"]
    assert public.asked == {"jax"}


def test_an_indexs_credential_travels_only_in_a_variable(
    tpuport, build, on_machine, private, write_files, monkeypatch
):
    password = "q7Rw2Lk9"
    private.login = f"me:{password}"
    private.add("lab_utils", "1.0")
    address = private.url.replace("//", "//me:${LAB_TOKEN}@")
    write_files(
        {"requirements.txt": f"-i {address}\nlab-utils\n", "train.py": "import jax, lab_utils"}
    )
    monkeypatch.setenv("LAB_TOKEN", password)
    assert password not in str(build())
    assert on_machine(LAB_TOKEN=password)["lab_utils"] == "1.0"
    assert "Pass --env LAB_TOKEN" in tpuport("run", "--yes", "train.py").stderr


def test_a_local_wheel_is_installed_in_both_places(build, on_machine, private, tmp_path):
    private.folder = tmp_path / "my wheels"
    private.add("lab", "1.0")
    (tmp_path / "requirements.txt").write_text("./my wheels/lab/lab-1.0-py3-none-any.whl\n")
    assert versions(build()["python"]) == on_machine() == {"jax": "0.7.0", "lab": "1.0"}


def test_a_lock_holds_also_for_what_others_need_and_gives_way_aloud(build, public, write_files):
    public.add("einops", "0.8", requires=["kept", "moved>=2"])
    for name in ("kept", "moved"):
        public.add(name, "1.0")
        public.add(name, "2.0")
    lock = "".join(f'[[package]]\nname = "{name}"\nversion = "1.0"\n' for name in ("kept", "moved"))
    write_files({"requirements.txt": "einops\n", "uv.lock": lock})
    result = build()
    assert {"kept==1.0", "moved==2.0"} < set(result["pins"])
    assert [one["requirement"] for one in result["departures"]] == ["moved==1.0"]


def test_only_the_pin_that_the_stacks_torch_cannot_take_gives_way(
    build, on_machine, public, write_files
):
    public.add("torch", "2.9.0", requires=["sympy>=1.13"])
    for package in (
        "torch_xla 2.9.0",
        "setuptools 80",
        "sympy 1.12",
        "sympy 1.14",
        "tqdm 1",
        "tqdm 2",
    ):
        public.add(*package.split())
    frozen = "torch==2.4.0\nsympy==1.12\ntqdm==1\n"
    write_files({"train.py": "import torch\n", "requirements.txt": frozen})
    result = build("--torch-build", "default")
    assert {"sympy==1.14", "tqdm==1"} < set(result["pins"])
    assert [one["requirement"] for one in result["departures"]] == ["torch==2.4.0", "sympy==1.12"]
    assert on_machine() == versions(result["python"])


def flax_on_a_private_part_of_jax(public):
    public.add("jax", "0.7.1", code="_registry = 1")
    public.add("jax", "0.8.0")
    public.add("jax", "0.8.1")
    public.add("flax", "1.0", code="from jax import _registry", requires=["jax"])


def test_it_settles_on_releases_that_import_together(build, on_machine, public, write_files):
    flax_on_a_private_part_of_jax(public)
    write_files({"train.py": "import flax\n"})
    result = build("train.py")
    assert versions(result["python"]) == on_machine() == {"jax": "0.7.1", "flax": "1.0"}
    assert "cannot import name '_registry'" in result["departures"][0]["reason"]
    assert not build("train.py")["changed"]


def test_pins_that_do_not_import_together_are_an_error(tpuport, public, write_files):
    flax_on_a_private_part_of_jax(public)
    write_files({"train.py": "import flax\n", "requirements.txt": "jax==0.8.1\n"})
    for command in (("env", "--no-libtpu"), ("run", "--yes")):
        code, document = tpuport.json(*command, "--python", PYTHON, "train.py")
        assert code == 2
        assert "flax is installed but cannot be imported" in document["error"]["cause"]


def test_a_well_known_package_that_a_library_forgot_is_added(build, public, write_files):
    public.add("optax", "1.0", code="import scipy")
    public.add("scipy", "1.16.0")
    write_files({"train.py": "import optax\n"})
    assert "scipy==1.16.0" in build()["pins"]


def test_another_projects_environment_serves_only_if_it_meets_the_pins(
    tpuport, build, public, tmp_path_factory, monkeypatch
):
    build()
    other = tmp_path_factory.mktemp("other")
    (other / "train.py").write_text("import jax\n")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)

    def refusal(requirements):
        (other / "requirements.txt").write_text(requirements)
        return tpuport("verify", "train.py", cwd=other, env={"PATH": "/usr/bin:/bin"}).stderr

    assert "is another project's, and has jax 0.7.0, not ==0.6.0" in refusal("jax==0.6.0")
    assert "is another project's, and has no einops" in refusal("einops")
    assert "no Python with jax" not in refusal("jax>=0.6")

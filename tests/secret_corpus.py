"""Files that each hold one made-up credential, and files that only look as if they did.

The credentials are drawn when this runs, so that no scanner takes the repository for a leak.
"""

import base64
import json
import random
import string
import uuid

GPU = "import torch\ntorch.zeros(1).cuda()\n"


def notebook(source, output=""):
    outputs = [{"output_type": "stream", "name": "stdout", "text": output.splitlines(True)}]
    cell = {"cell_type": "code", "metadata": {}, "outputs": outputs}
    cells = [cell | {"source": source.splitlines(True)}]
    document = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(document, indent=1)


class Draw(random.Random):
    def of(self, alphabet, length):
        return "".join(self.choices(alphabet, k=length))

    def hex(self, length=40):
        return self.of("0123456789abcdef", length)

    def word(self, length):
        return self.of(string.ascii_letters + string.digits, length)

    def uuid(self):
        return str(uuid.UUID(int=self.getrandbits(128), version=4))

    def base64(self, size):
        return base64.b64encode(self.randbytes(size)).decode()

    def web_token(self):
        parts = ({"alg": "HS256"}, {"sub": self.word(12)})
        encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
        return ".".join([*(part.rstrip("=") for part in encoded), self.word(43)])


#: Where a key with no form of its own is kept. KEY stands for it.
PLACES = {
    ".netrc": "machine example.com\n  login me\n  password KEY\n",
    "_netrc": "machine example.com login me password KEY\n",
    ".pgpass": "db:5432:lab:me:KEY\n",
    ".git-credentials": "https://me:KEY@example.com\n",
    ".pypirc": "[lab]\nusername = me\npassword = KEY\n",
    ".npmrc": "//example.com/:_authToken=KEY\n",
    ".comet.config": "[comet]\napi_key=KEY\n",
    ".s3cfg": "[default]\nsecret_key = KEY\n",
    "kaggle.json": '{"username": "me", "key": "KEY"}',
    "clearml.conf": 'api { credentials { "secret_key" = "KEY" } }\n',
    "wandb_key.txt": "KEY\n",
    "token": "KEY",
    "settings.xml": "<apiKey>KEY</apiKey>\n",
    "config.yaml": "logger:\n  wandb_api_key: KEY\n",
    "config.toml": '[hub]\nauth_token = "KEY"\n',
    "config.gin": "Logger.api_key = 'KEY'\n",
    "setup.R": 'api_key <- "KEY"\n',
    "Makefile": "WANDB_KEY := KEY\n",
    "Dockerfile": "FROM python\nENV WANDB_API_KEY KEY\n",
    "login.sh": "wandb login KEY\n",
    "relogin.sh": "wandb login --relogin --host https://example.com KEY\n",
    "export.sbatch": 'export COMET_API_KEY="KEY"; srun python train.py\n',
    "fallback.sh": "export WANDB_API_KEY=${WANDB_API_KEY:-KEY}\n",
    "option.sh": "python train.py --api-key KEY --lr 1\n",
    "curl.sh": 'curl -H "Authorization: Bearer KEY" https://example.com\n',
    "query.sh": 'wget "https://example.com/data.zip?key=KEY"\n',
    "requirements.txt": "git+https://KEY@example.com/lab/tool.git\n",
    "slurm-1.out": "LANG=C\nNEPTUNE_API_TOKEN=KEY\n",
    "README.md": "Run `wandb login KEY` first.\n",
    "output.ipynb": notebook("!env", "LANG=C\nWANDB_API_KEY=KEY\nTERM=xterm\n"),
    "printed.ipynb": notebook("os.environ", "environ({'HOME': '/h', 'API_TOKEN': 'KEY'})\n"),
    "magic.ipynb": notebook(f"%env WANDB_API_KEY=KEY\n{GPU}"),
    "magic_space.ipynb": notebook(f"%env WANDB_API_KEY KEY\n{GPU}"),
    "shell.ipynb": notebook(f"!wandb login KEY\n{GPU}"),
    "cell.ipynb": notebook(f'os.environ["COMET_API_KEY"] = "KEY"\n{GPU}'),
    "wrapped.ipynb": notebook(f'k = os.getenv(\n    "WANDB_API_KEY",\n    "KEY",\n)\n{GPU}'),
    "login.py": f'wandb.login(relogin=True, key="KEY")\n{GPU}',
    "positional.py": f'wandb.login("KEY")\n{GPU}',
    "getenv.py": f'key = os.getenv("WANDB_API_KEY", "KEY")\n{GPU}',
    "get_or.py": f'key = os.environ.get("WANDB_API_KEY") or "KEY"\n{GPU}',
    "setdefault.py": f"os.environ.setdefault('ROBOFLOW_KEY', 'KEY')\n{GPU}",
    "flag.py": f'parser.add_argument("--wandb_key", default="KEY")\n{GPU}',
    "long_flag.py": (
        f'parser.add_argument(\n "--token",\n help="a (private) one",\n default="KEY",\n)\n{GPU}'
    ),
    "absl_flag.py": f'flags.DEFINE_string("api_key", "KEY", "for the server")\n{GPU}',
    "typed.py": f'api_key: str | None = "KEY"\n{GPU}',
    "field.py": f'api_key: str = field(default="KEY")\n{GPU}',
    "parameter.py": f'def connect(url, access_token="KEY"): ...\n{GPU}',
    "constant.py": f'MY_SERVICE_KEY = "KEY"\n{GPU}',
    "header.py": f'headers = {{"x-api-key": "KEY"}}\n{GPU}',
    "same_line.py": 'import torch\nx = f(torch.ones(1).cuda(), api_key="KEY")\n',
    "black.py": f'os.environ["WANDB_API_KEY"] = (\n    "KEY"\n)\n{GPU}',
    "black.ipynb": notebook(f'os.environ["LAB_KEY"] = (\n    "KEY"\n)\n{GPU}'),
    "continued.py": f'api_key = \\\n    "KEY"\n{GPU}',
    "tight.py": f'wandb.login(relogin=True,key="KEY")\n{GPU}',
    "words.py": f'run(["wandb","login","KEY"])\n{GPU}',
    "more_words.py": f'run(["wandb", "login", "--relogin", "KEY"])\n{GPU}',
    "raw.py": f'wandb_token = r"KEY"\n{GPU}',
    "triple.py": f'API_KEY = """KEY"""\n{GPU}',
    "service.py": f'WANDB = "KEY"\n{GPU}',
    "nested.yaml": "wandb:\n  project: x\n  key: KEY\n",
    "nested.json": '{"wandb": {"project": "x", "key": "KEY"}}',
    "folded.yaml": "api_key: >-\n  KEY\n",
    "hydra.yaml": "api_key: ${oc.env:WANDB_API_KEY,KEY}\n",
    "pod.yaml": "env:\n  - name: WANDB_API_KEY\n    value: KEY\n",
    "pod.json": '[{"name": "HF_TOKEN", "value": "KEY"}]',
    ".cdsapirc": "url: https://example.com/api\nkey: KEY\n",
    "key_first.json": '{"key": "KEY", "username": "me"}',
    "rclone.conf": "[lab]\ntype = sftp\npass = KEY\n",
    "comment.py": f"# wandb key: wandb login KEY\n{GPU}",
}


def _fill(template, key):
    """A KEY that ends a name, as in API_KEY, stays."""
    kept = template.replace("_KEY", "\0")
    return kept.replace("KEY", key).replace("\0", "_KEY")


def _known_forms(draw):
    capitals = string.ascii_uppercase + "234567"
    digits = string.digits
    return {
        "hugging_face": "hf_" + draw.of(string.ascii_letters, 34),
        "github": "ghp_" + draw.word(36),
        "github_fine": f"github_pat_{draw.word(22)}_{draw.word(59)}",
        "gitlab": "glpat-" + draw.word(20),
        "openai": "sk-proj-" + draw.word(80),
        "anthropic": "sk-ant-api03-" + draw.word(93),
        "aws": "AKIA" + draw.of(capitals, 16),
        "google": "AIza" + draw.word(35),
        "slack": f"xoxb-{draw.of(digits, 12)}-{draw.of(digits, 12)}-{draw.word(24)}",
        "stripe": "sk_live_" + draw.word(24),
        "package_index": "pypi-AgEIcHlwaS5vcmc" + draw.word(70),
        "npm": "npm_" + draw.word(36),
        "databricks": "dapi" + draw.hex(32),
        "digital_ocean": "dop_v1_" + draw.hex(64),
        "sendgrid": f"SG.{draw.word(22)}.{draw.word(43)}",
        "vault": "hvs." + draw.word(95),
        "pulumi": "pul-" + draw.hex(40),
        "telegram": f"{draw.of(digits, 10)}:AA{draw.word(33)}",
        "groq": "gsk_" + draw.word(52),
        "replicate": "r8_" + draw.word(37),
        "age": "AGE-SECRET-KEY-1" + draw.of("QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L", 58),
        "web_token": draw.web_token(),
    }


def leaks(seed):
    """By path, each file's text and the credential in it."""
    draw = Draw(seed)
    files = {}
    shapes = {"hex": draw.hex, "word": lambda: draw.word(25), "uuid": draw.uuid}
    for shape, make in shapes.items():
        for name, template in PLACES.items():
            key = make()
            files[f"{shape}/{name}"] = (_fill(template, key), key)
    for name, key in _known_forms(draw).items():
        files[f"known/{name}.py"] = (f'client = Client("{key}")\n{GPU}', key)
        files[f"known/{name}.ipynb"] = (notebook("print(t)", f"ready\n{key}\n"), key)
    password = f"{draw.of(string.ascii_lowercase, 6)}{draw.randrange(10, 99)}!"
    body = [draw.base64(48) for _ in range(3)]
    private = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----\n"])
    secret, login = draw.base64(30), draw.base64(24)
    indexes = {
        "gemfury": "https://pypi.fury.io/KEY/me/",
        "cloudsmith": "https://dl.cloudsmith.io/KEY/lab/tools/python/simple/",
        "own": "https://example.com/lab/KEY/simple",
    }
    for name, url in indexes.items():
        key = draw.word(20)
        files[f"{name}/requirements.txt"] = (f"--extra-index-url {_fill(url, key)}\nlab\n", key)
    # These have the shape of a record's ID.
    for name, template in {
        "alone.json": '{"token": "KEY"}',
        "accounts.json": '[{"username": "me", "token": "KEY"}]',
        "services.json": '[{"name": "sms", "auth_token": "KEY"}]',
        "constant.py": f'lab_token = "KEY"\n{GPU}',
    }.items():
        key = draw.hex(32)
        files[f"short/{name}"] = (_fill(template, key), key)
    return files | {
        "other/short_name.py": (f'db_pass = "{password}"\n{GPU}', password),
        "other/connect.py": (f'connect(user="me", password="{password}")\n{GPU}', password),
        "other/database.yaml": (f"db:\n  password: {password}\n", password),
        "other/database.sh": (f"PGPASSWORD={password} psql\n", password),
        "other/id_lab": (private, body[1]),
        "other/embedded.py": (f'PEM = """{private}"""\n{GPU}', body[2]),
        "other/account.json": (json.dumps({"private_key": private}), body[1]),
        "other/credentials": (f"[default]\naws_secret_access_key = {secret}\n", secret),
        "other/docker.json": (json.dumps({"auths": {"example.com": {"auth": login}}}), login),
    }


def harmless(seed):
    """By path, each file's text."""
    draw = Draw(seed)
    lines = {
        "revision": f'model = load("org/name", revision="{draw.hex()}")',
        "checksum": f'SHA256 = "{draw.hex(64)}"',
        "cache": f'cache_key = "{draw.hex(32)}"',
        "run": f'wandb.init(id="{draw.word(8)}", name="{draw.uuid()}")',
        "from_variable": 'wandb.login(key=os.environ["WANDB_API_KEY"])',
        "empty_default": 'key = os.getenv("WANDB_API_KEY", "")',
        "placeholder": 'api_key = "your-api-key-goes-here-1a2b3c"',
        "special_token": 'pad_token = "<|reserved_special_token_250|>"',
        "weights": 'key = "model.layers.12.self_attn.q_proj.weight"',
        "metric": 'MONITOR_KEY = "val/top1_accuracy_ema_224px"',
        "object": f'S3_KEY = "runs/2024-01-05/{draw.hex(8)}/model.pt"',
        "attribute": "token = self.tokenizer.convert_ids_to_tokens2",
        "flag": 'parser.add_argument("--token", default=None)\nf("--commit", default="a1b2c3d")',
        "field_name": 'password = form["password"]\nPASSWORD_FIELD = "user_password"',
        "pass": 'forward_pass = "mixed16"\nfirst_pass = "conv3x3"',
        "model_key": 'MODEL_KEY = "resnet50_a1h2_in1k_224x224"',
        "record_id": f'sample_token = "{draw.hex(32)}"',
        "cache_constant": f'CACHE_KEY = "{draw.hex(32)}"',
        "model_name": 'tokenizer = "meta-llama/Llama-3.1-8B-Instruct"',
    }
    records = "".join(json.dumps({"key": draw.hex(32), "text": "a"}) + "\n" for _ in range(3))
    scenes = [{"token": draw.hex(32), "log_token": draw.hex(32), "name": "a"} for _ in range(3)]
    indexes = (
        f"https://example.com/{draw.hex()}/",
        f"https://example.com/lab/{draw.uuid()}/_packaging/ONNXRuntime-Nightly/pypi/simple/",
        "https://dl.cloudsmith.io/public/lab/tools/python/simple/",
        "https://pypi.fury.io/arrow-nightlies-mirror/",
    )
    return {f"harmless/{name}.py": f"{line}\n" for name, line in lines.items()} | {
        "harmless/requirements.txt": f"git+https://example.com/a/b.git@{draw.hex()}\n",
        "harmless/login.sh": 'wandb login "$WANDB_API_KEY"\nssh login node01.cluster\n',
        "harmless/scene.json": json.dumps(scenes, indent=0),
        "harmless/indexes.txt": "".join(f"--extra-index-url {url}\n" for url in indexes),
        "harmless/records.jsonl": records,
        "harmless/proteins.fasta": f">a\n{draw.of('ACDEFGHIKLMNPQRSTVWY', 300)}\n",
        "harmless/plot.ipynb": notebook("plot()", draw.base64(3000)),
        "harmless/tokens.txt": "the\nof\nand\n",
    }

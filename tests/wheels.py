"""Empty wheels, and indexes of them, that stand in for gigabytes."""

import base64
import contextlib
import functools
import http.server
import threading
import zipfile


def write_wheel(folder, name, version, code="", requires=()):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", f"__version__ = {version!r}\n{code}")
        wheel.writestr(f"{name}/{name}.so", "")
        wheel.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *fields, ""]))
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")


class Index:
    """A package index on the loopback, which notes the names that it is asked for."""

    def __init__(self, folder):
        self.folder = folder
        self.asked = set()
        self.login = None
        self.url = None

    def add(self, name, version, **contents):
        write_wheel(self.folder / name.replace("_", "-"), name, version, **contents)


class _Handler(http.server.SimpleHTTPRequestHandler):
    def __init__(self, index, *arguments):
        self.index = index
        super().__init__(*arguments, directory=index.folder)

    def send_head(self):
        self.index.asked.add(self.path.split("/")[1])
        login = self.index.login and "Basic " + base64.b64encode(self.index.login.encode()).decode()
        if login and self.headers["Authorization"] != login:
            return self.send_error(401)
        return super().send_head()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve_index(folder):
    index = Index(folder)
    handler = functools.partial(_Handler, index)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        index.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield index
        server.shutdown()

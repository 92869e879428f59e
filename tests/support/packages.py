"""A package index and an npm registry on loopback, with packages that the tests make."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution

from support.repos import write_files

PYTEST = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")


def wheel(name, version, files, script=""):
    content, info = io.BytesIO(), f"{name}-{version}.dist-info"
    about = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **({f"{info}/entry_points.txt": f"[console_scripts]\n{script}\n"} if script else {}),
    }
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in (about | files).items():
            archive.writestr(path, text)
        archive.writestr(
            f"{info}/RECORD", "".join(f"{path},,\n" for path in [*about | files, f"{info}/RECORD"])
        )
    return content.getvalue()


class Handler(SimpleHTTPRequestHandler):
    def guess_type(self, path):
        return super().guess_type(path) if "." in path.rpartition("/")[2] else "application/json"

    def send_head(self):
        # A release may follow the last request within the second.
        del self.headers["If-Modified-Since"]
        return super().send_head()

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=0")
        super().end_headers()

    def log_message(self, *_):
        pass


class Registry:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.index = f"{url}/simple"
        self._versions = {}

    def add_wheel(self, name, version, files, script=""):
        content, place = wheel(name, version, files, script), self.folder / "simple" / name
        write_files(place, {f"{name}-{version}-py3-none-any.whl": content})
        links = (
            f'<a href="{each.name}#sha256={hashlib.sha256(each.read_bytes()).hexdigest()}">{each.name}</a>'
            for each in place.glob("*.whl")
        )
        write_files(place, {"index.html": "\n".join(links)})

    def add_pytest(self):
        """The one that runs this test, with all that it needs, as one package."""
        installed = [file for name in PYTEST for file in distribution(name).files]
        files = {str(each): each.read_binary() for each in installed if each.suffix == ".py"}
        self.add_wheel("pytest", distribution("pytest").version, files, "pytest = pytest:console_main")

    def release(self, version):
        """Of the package `left`, for Python and for Node.js."""
        self.add_wheel("left", version, {"left.py": f"VERSION = '{version}'"})
        manifest, content = {"name": "left", "version": version}, io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:gz") as archive:
            for name, text in {
                "package.json": json.dumps(manifest),
                "index.js": f"exports.version = '{version}'",
            }.items():
                (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        dist = {
            "tarball": f"{self.url}/left-{version}.tgz",
            "shasum": hashlib.sha1(content.getvalue()).hexdigest(),
        }
        self._versions[version] = manifest | {"dist": dist}
        listing = {"name": "left", "dist-tags": {"latest": version}, "versions": self._versions}
        write_files(self.folder, {f"left-{version}.tgz": content.getvalue(), "left": json.dumps(listing)})


@contextmanager
def serving(folder):
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield Registry(folder, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()

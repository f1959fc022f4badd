"""Downloads from a stand-in for the hub on this machine, and the cache when it is gone."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from helpers import run

COMMIT = "c0" * 20
SHARDS = ["model-1.safetensors", "model-2.safetensors"]
SMALL = ["LICENSE", "README.md", "additional_chat_templates/tool_use.jinja", "config.json"]
UNUSED = ["consolidated.safetensors", "model.py", "onnx/config.json", "original/model.safetensors"]
INDEX = "model.safetensors.index.json"
FILES = {name: name.encode() for name in SHARDS + SMALL + UNUSED} | {
    INDEX: json.dumps({"weight_map": dict(enumerate(SHARDS))}).encode()
}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        _, name, verb, revision, *file = (
            self.path.partition("?")[0].removeprefix("/api/models")[1:].split("/")
        )
        files = {"config.json": b"{}"} if name == "pickled" else FILES
        if name not in ("model", "gated", "pickled"):
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if revision not in ("main", COMMIT):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if verb == "revision":
            return 200, {}, json.dumps({"id": f"org/{name}", "sha": COMMIT}).encode()
        digests = {path: hashlib.sha1(content).hexdigest() for path, content in files.items()}
        if verb == "tree":
            tree = [
                {"type": "file", "path": p, "size": len(files[p]), "oid": digests[p]} for p in files
            ]
            return 200, {}, json.dumps(tree).encode()
        if name == "gated":
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        path = "/".join(file)
        return 200, {"X-Repo-Commit": COMMIT, "ETag": digests[path]}, files[path]

    def do_GET(self):
        self.server.requests += 1
        status, headers, body = self.answer()
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.home, self.requests = home, 0
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def download(self, name="org/model", revision="main", weights=True, offline="0"):
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(self.home),
            "HF_HUB_CACHE": str(self.home / "hub"),
            "HF_HUB_OFFLINE": offline,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        request = {"name": name, "revision": revision, "weights": weights}
        status, output, notes = run("download", request, env=env)
        reply = json.loads(output)
        assert status == (2 if "error" in reply else 0)
        assert all(line.startswith("note: ") for line in notes.splitlines()), notes
        return reply


@pytest.fixture
def hub(tmp_path):
    server = Hub(tmp_path)
    yield server
    server.stop()


def files_of(reply):
    folder = Path(reply["folder"])
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())


def test_only_what_gptc_uses_is_fetched_and_a_commit_only_once(hub):
    assert files_of(hub.download(weights=False)) == SMALL
    reply = hub.download()
    assert (reply["commit"], files_of(reply)) == (COMMIT, sorted([*SMALL, *SHARDS, INDEX]))
    requests = hub.requests
    assert hub.download(revision=COMMIT) == reply
    assert hub.requests == requests


def test_without_the_hub_only_a_whole_cached_model_works(hub):
    reply = hub.download()
    folder = Path(reply["folder"])
    hub.stop()
    (folder / "README.md").unlink()
    assert hub.download() == reply
    assert (
        "not in the hub's cache, and the hub cannot be reached" in hub.download("org/new")["error"]
    )
    assert "HF_HUB_OFFLINE forbids" in hub.download("org/new", offline="1")["error"]

    # Other tools fill the cache without listing the model's files there.
    shutil.rmtree(folder.parents[1] / "trees")
    (folder / SHARDS[1]).unlink()
    assert "the cached copy is incomplete" in hub.download(revision=COMMIT)["error"]
    assert hub.download(weights=False) == reply


@pytest.mark.parametrize(
    ("name", "revision", "cause"),
    [
        ("org/modle", "main", "there is no such folder, and the hub has no such model"),
        ("org/gated", "main", "there is no such folder, and the hub's model is gated"),
        ("org/model", "v9", "has no branch, tag or commit 'v9'"),
        ("org/pickled", "main", "the model has no model.safetensors"),
        ("org/a b", "main", "there is no such folder, and it is no hub name"),
    ],
)
def test_a_name_that_cannot_be_had(hub, name, revision, cause):
    message = hub.download(name, revision)["error"]
    assert message.startswith(f"{name}: ")
    assert cause in message

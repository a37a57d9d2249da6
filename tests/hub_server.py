"""As much of the Hugging Face Hub, on loopback, as the real client needs to push a model and load it again."""

import base64
import hashlib
import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

from pathspec import GitIgnoreSpec


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def commit(self, repo):
        return hashlib.sha1(b"".join(self.server.repos[repo].values())).hexdigest()

    def do_POST(self):
        body, parts = self.rfile.read(int(self.headers["Content-Length"])), urlparse(self.path).path.split("/")
        repo = "/".join(parts[3:5])
        if parts[2] == "repos":
            request = json.loads(body)
            repo = f"{request['organization']}/{request['name']}"
            self.server.repos.setdefault(repo, {})
            self.server.private.setdefault(repo, request.get("private") or request.get("visibility") == "private")
            self.reply({"url": f"{self.server.url}/{repo}"})
        elif parts[2] == "validate-yaml":
            self.reply({})
        elif parts[5] == "branch":
            self.server.branches.add(parts[6])
            self.reply({})
        elif parts[6] not in self.server.branches:
            self.reply({}, 404, X_Error_Code="RevisionNotFound")
        elif parts[5] == "preupload":
            # It is the Hub that applies a .gitignore: the one that is sent along, or else the repository's.
            request, stored = json.loads(body), self.server.repos[repo].get(".gitignore", b"").decode()
            is_ignored = GitIgnoreSpec.from_lines((request.get("gitIgnore") or stored).splitlines()).match_file
            paths = [file["path"] for file in request["files"]]
            self.reply({"files": [{"path": p, "uploadMode": "regular", "shouldIgnore": is_ignored(p)} for p in paths]})
        else:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    content = base64.b64decode(line["value"]["content"])
                    self.server.repos[repo][line["value"]["path"]] = content
                    self.server.uploads.append((repo, line["value"]["path"], content))
            self.reply(
                {"commitUrl": f"{self.server.url}/{repo}/commit/{self.commit(repo)}", "commitOid": self.commit(repo)}
            )

    def do_GET(self):
        parts = unquote(urlparse(self.path).path).split("/")
        repo = "/".join(parts[3:5] if parts[1] == "api" else parts[1:3])
        if repo not in self.server.repos:
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        files, commit = self.server.repos[repo], self.commit(repo)
        if parts[5:6] == ["revision"] and parts[6] not in {*self.server.branches, commit}:
            self.reply({}, 404, X_Error_Code="RevisionNotFound")
        elif parts[1] == "api" and parts[5:6] == ["tree"]:
            listed = {} if parts[7:] else files
            self.reply(
                [
                    {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                    for name, data in listed.items()
                ]
            )
        elif parts[1] == "api":
            self.reply({"id": repo, "sha": commit, "siblings": [{"rfilename": name} for name in files]})
        elif (data := files.get("/".join(parts[5:]))) is not None:
            self.reply(data, ETag=hashlib.sha1(data).hexdigest(), X_Repo_Commit=commit)
        else:
            self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)

    do_HEAD = do_GET


@contextmanager
def hub_server(home):
    """Yields the server, with `repos`, every one of the `uploads`, and the `environment` for a client process."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repos, server.uploads, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        server.private, server.branches = {}, {"main"}
        hub = {"HF_ENDPOINT": server.url, "HF_TOKEN": "hf_dummy", "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1"}
        server.environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | hub
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

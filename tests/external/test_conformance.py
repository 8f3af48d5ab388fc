"""The MCP conformance scenarios that need none of that suite's own tools, prompts or resources."""

import subprocess
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.external.programs import NODE_BIN, isolated
from tests.project import Project

pytestmark = pytest.mark.external

SCENARIOS = [
    "server-initialize",
    "ping",
    "tools-list",
    "resources-list",
    "prompts-list",
    "dns-rebinding-protection",
]


class WithToken(BaseHTTPRequestHandler):
    """The suite cannot send a token. This adds ours, and changes nothing else."""

    def do_POST(self):
        project = self.server.project
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with closing(HTTPConnection(project.url.removeprefix("http://"))) as upstream:
            headers = {**self.headers, "Authorization": f"Bearer {project.token}"}
            upstream.request(self.command, self.path, body, headers)
            response = upstream.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            while piece := response.read1():
                self.wfile.write(piece)

    do_GET = do_DELETE = do_POST


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with (
        Project(tmp_path_factory.mktemp("mcp")) as project,
        ThreadingHTTPServer(("127.0.0.1", 0), WithToken) as proxy,
    ):
        proxy.project = project.up(observers=False)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}/mcp"
        proxy.shutdown()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_scenario_passes(url, scenario, tmp_path):
    program = isolated(tmp_path, "conformance", NODE_BIN / "conformance")
    argv = [program, "server", "--url", url, "--scenario", scenario]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "SUCCESS" in done.stdout, done.stdout + done.stderr

"""Servers on loopback. Each is its own process: GDAL holds the interpreter's lock during some requests."""

import json
import multiprocessing
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

PROGRAMS = Path(sys.executable).parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(port, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on port {port}")


@contextmanager
def running(program, *arguments):
    command = [PROGRAMS / program, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def stac_api(items_file):
    port = free_port()
    with running("rustac", "serve", "--addr", f"127.0.0.1:{port}", "--create-collections", items_file):
        wait_for(port)
        yield f"http://127.0.0.1:{port}"


@contextmanager
def file_server(root, latency=0.0):
    """Serves `root` with ranges, and answers a POST as it would a GET.

    A file `<name>.faults` lists what to do with the next requests for `<name>`: a status; "truncate",
    which ends the connection early; "shorten", which gives less than the range; or "garble".
    While `root/token` exists, a request needs `?sig=` and that file's text.
    """
    port = free_port()
    process = multiprocessing.get_context("spawn").Process(
        target=_serve, args=(root, port, latency), daemon=True
    )
    process.start()
    try:
        wait_for(port)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.join()


def _serve(root, port, latency):
    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    server = Server(("127.0.0.1", port), _Handler)
    server.root, server.latency = Path(root), latency
    server.serve_forever()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.latency)
        link, token = urlsplit(self.path), self.server.root / "token"
        file = self.server.root / link.path.lstrip("/")
        fault = self._next_fault(file) if self.command != "HEAD" else None
        if token.exists() and link.query != f"sig={token.read_text()}":
            fault = 403
        if isinstance(fault, int) or not file.is_file():
            return self._answer(fault or 404, 0)
        size = file.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        first, last = (int(asked[1]), min(int(asked[2]), size - 1)) if asked else (0, size - 1)
        last -= (last - first) // 2 if fault == "shorten" else 0
        length = last - first + 1
        self._answer(206 if asked else 200, length, f"bytes {first}-{last}/{size}" if asked else None)
        if fault == "garble":
            self.wfile.write(bytes(length))
        elif self.command != "HEAD":
            cut = fault == "truncate"
            with file.open("rb") as content:
                self.connection.sendfile(content, first, max(length // 10, 1) if cut else length)
            self.close_connection = cut
        return None

    do_HEAD = do_POST = do_GET

    def _next_fault(self, file):
        script = file.with_name(f"{file.name}.faults")
        faults = json.loads(script.read_text()) if script.exists() else []
        if faults:
            script.write_text(json.dumps(faults[1:]))
        return faults[0] if faults else None

    def _answer(self, status, length, content_range=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.send_header("Accept-Ranges", "bytes")
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()

    def log_message(self, *_):
        pass


def served(items, root, url):
    """The same items, with their files under `root` linked through the server."""
    return json.loads(json.dumps(items).replace(str(root), url))


def wqscale(*arguments, cwd=None):
    return subprocess.run(
        [PROGRAMS / "wqscale", *map(str, arguments)], capture_output=True, text=True, cwd=cwd
    )

"""Real git over HTTP on loopback: `git http-backend` behind Python's server."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        expected = "Basic " + base64.b64encode(f"team:{server.password}".encode()).decode()
        given = self.headers.get("Authorization")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if server.password and given != expected:
            head = b"Status: 401\r\nWWW-Authenticate: Basic realm=git"
            if server.sign_in_page and "backstory" in self.headers["User-Agent"]:
                return self.reply(b"Content-Type: text/html\r\n\r\n<html>Sign in</html>")
            return self.reply(head + b"\r\n\r\n")
        path, _, query = self.path.partition("?")
        env = os.environ | {
            "GIT_PROJECT_ROOT": str(server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "team",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        return self.reply(done.stdout)

    do_POST = do_GET

    def reply(self, cgi):
        head, _, body = cgi.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.send_response(int(headers.pop("Status", "200")[:3]))
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def serve(remote):
    """Serves the bare repository `remote`. Set `password` to make it private."""
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", remote], check=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.root, server.password, server.sign_in_page = remote.parent, None, False
    server.url = f"http://127.0.0.1:{server.server_port}/{remote.name}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server

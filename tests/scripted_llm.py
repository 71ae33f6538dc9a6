"""A language model on loopback that says what it is told to, in either protocol."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append({"path": self.path, "headers": self.headers, "body": body})
        text = self.server.reply
        if self.path.endswith("/messages"):
            usage = {"input_tokens": 400, "output_tokens": 100}
            reply = {"content": [{"type": "text", "text": text}], "usage": usage}
        else:
            usage = {"prompt_tokens": 400, "completion_tokens": 100}
            reply = {"choices": [{"message": {"content": text}}], "usage": usage}
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.reply, server.status = [], "", 200
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server

import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from clips import encode, pan

TYPES = {"main.js": "text/javascript", "style.css": "text/css", "index.html": "text/html", "icon.svg": "image/svg+xml"}
BAD_REGISTRY = """
import mimetypes, runpy
for suffix in (".js", ".css", ".html", ".svg"):
    mimetypes.add_type("text/plain", suffix)
runpy.run_module("counterflow", run_name="__main__")
"""


def test_the_pages_files_have_their_types_whatever_the_system_says(tmp_path):
    command = [sys.executable, "-c", BAD_REGISTRY, "view", encode(tmp_path / "a.mp4", pan(2)), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().strip())
            for name, media_type in TYPES.items():
                with closing(HTTPConnection(address.netloc)) as connection:
                    connection.request("GET", address.path + name)
                    assert connection.getresponse().headers.get_content_type() == media_type
        finally:
            server.kill()

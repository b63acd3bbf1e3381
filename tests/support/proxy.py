"""nginx, ending TLS in front of the API with the manual's own configuration."""

import os
import re
import shutil
import subprocess

from tests.support.reference import ROOT, missing
from tests.support.servers import Server

NEW_CERTIFICATE = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
TEMPORARY_FILES = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


class HttpsProxy(Server):
    def __init__(self, upstream_url):
        self.program = shutil.which("nginx", path=f"{os.defpath}:/usr/sbin") or missing("no nginx")
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"
        files = ["-keyout", "key.pem", "-out", "cert.pem"]
        subprocess.run([*NEW_CERTIFICATE.split(), *files], cwd=self.folder, check=True, capture_output=True)
        manual = (ROOT / "docs/operating/deploying.md").read_text()
        server = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
        for theirs, ours in {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "/etc/verbfleet/": f"{self.folder}/",
            "http://127.0.0.1:8000": upstream_url,
        }.items():
            assert theirs in server
            server = server.replace(theirs, ours)
        paths = "".join(f"{kind}_temp_path {kind};" for kind in TEMPORARY_FILES)
        main = "daemon off; master_process off; pid nginx.pid; events {}"
        (self.folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths} {server} }}")

    def command(self):
        return [self.program, "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr"]

"""The commands of the two guides, and the proxy's settings, as they are written."""

import re
import shlex
import socket
import ssl
import subprocess

import httpx
import pytest

from snapshot_assets_tests.support import CHECKOUT, cli, free_port, program, wait_for
from snapshot_assets_tests.web.support import Served, searched

NAME = "search.library.example"


@pytest.mark.drill
def test_the_page_starts_with_one_command(literature, tmp_path, monkeypatch):
    (line,) = re.findall(
        r"^uvx (.*) serve$", (CHECKOUT / "docs" / "reviewer.md").read_text("utf-8"), re.MULTILINE
    )
    monkeypatch.chdir(CHECKOUT)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    uvx = [program("uvx"), "--quiet", "--refresh-package", "snapshot-assets", *line.split()]
    with Served(tmp_path / "reviews", ["--root-dir", literature], program=uvx) as server:
        assert "48 works to screen" in searched(httpx.Client(base_url=server.url, follow_redirects=True)).text


@pytest.mark.drill
def test_the_guide_for_a_group(literature, tmp_path):
    blocks = re.findall(r"```\w+\n(.*?)```", (CHECKOUT / "docs" / "group.md").read_text("utf-8"), re.DOTALL)
    alone, export, shared = (shlex.split(line) for line in "".join(blocks[:2]).splitlines())
    assert (
        shared[: len(alone)]
        == alone
        == shlex.split("snapshot-assets serve --root-dir demo --reviews-dir reviews")
    )
    variable, password = export[1].split("=")
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    pair = ["-keyout", tmp_path / "search.key", "-out", tmp_path / "search.pem"]
    subprocess.run(
        [program("openssl"), "req", "-x509", "-newkey", "rsa", "-nodes", *subject, *pair], check=True
    )

    source, port = ["--root-dir", literature], free_port()
    with Served(tmp_path / "reviews", source, *shared[len(alone) :], **{variable: password}) as server:
        site = blocks[2].replace("443", f"127.0.0.1:{port}").replace(":8000", f":{server.port}")
        site = site.replace("/etc/ssl", str(tmp_path))
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {site} }}"
        )
        with subprocess.Popen(
            [program("nginx", "/usr/sbin"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
        ) as proxy:
            try:
                wait_for((tmp_path / "nginx.pid").exists, what="nginx")
                client = httpx.Client(
                    base_url=f"https://127.0.0.1:{port}",
                    headers={"Host": NAME, "Origin": f"https://{NAME}", "Sec-Fetch-Site": "same-origin"},
                    verify=ssl.create_default_context(cafile=tmp_path / "search.pem"),
                    follow_redirects=True,
                )
                assert client.get("/").status_code == 401
                signed_in = client.post("/sign-in", data={"password": password})
                assert "Secure" in signed_in.history[0].headers["set-cookie"]
                assert "48 works to screen" in searched(client).text
            finally:
                proxy.terminate()


def test_serve_names_what_is_wrong_before_it_starts(literature, tmp_path):
    def refusal(*flags, root=literature):
        return cli("serve", "--root-dir", root, "--reviews-dir", tmp_path / "r", *flags, exit_code=1).output

    assert "SNAPSHOT_ASSETS_PASSWORD" in refusal("--server-name", NAME)
    assert str(tmp_path) in refusal(root=tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal("--port", taken.getsockname()[1])
    assert not (tmp_path / "r").exists()

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from evidence.bundles import COMMIT, chargeproof

from chargeproof.errors import SetupError
from chargeproof.evidence.subjects import is_shown_by, normalised
from chargeproof_fixtures import catalog

IMAGE = "ab" * 32


@pytest.mark.parametrize(
    ("given", "digest"),
    [
        (IMAGE, f"sha256:{IMAGE}"),
        (f" SHA256:{IMAGE.upper()}\r\n", f"sha256:{IMAGE}"),
        (f"registry.test:5000/api@sha256:{IMAGE}", f"sha256:{IMAGE}"),
        (COMMIT, f"gitCommit:{COMMIT}"),
        (f"sha1:{COMMIT}", f"sha1:{COMMIT}"),
    ],
)
def test_digests_are_read_as_tools_print_them(given, digest):
    assert normalised([(" api ", given)]) == {"api": digest}


@pytest.mark.parametrize("given", ["", "v1.2", COMMIT[:7], f"sha256:{COMMIT}", f"md5:{IMAGE[:32]}"])
def test_what_is_no_digest_is_refused(given):
    with pytest.raises(SetupError, match="no valid digest"):
        normalised([("api", given)])


def test_a_subject_has_one_digest():
    with pytest.raises(SetupError, match="two digests"):
        normalised([("api", IMAGE), ("api", COMMIT)])


def test_only_a_commit_may_be_shown_cut_short():
    assert is_shown_by(f"gitCommit:{COMMIT}", COMMIT[:7])
    assert not is_shown_by(f"gitCommit:{COMMIT}", COMMIT[:6])
    assert not is_shown_by(f"sha256:{IMAGE}", IMAGE[:12])


@pytest.fixture
def run_against(tmp_path):
    """Runs a correct target, whose version endpoint gives these commits in turn."""
    commits = []

    class Version(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"commit": commits.pop(0)}).encode())

    def run(*shown, name="api"):
        commits.extend(shown)
        target = catalog.write_target("idempotent", "none", tmp_path)
        with target.open("a") as file:
            file.write(
                f'[target.version]\nrequest = "GET http://127.0.0.1:{server.server_port}/v"\n'
            )
            file.write('read = { api = "$response.body#/commit" }\n')
        options = ("--phases=sweep", "--faults=none", f"--subject={name}={COMMIT}")
        return chargeproof("run", *options, "--report-dir=out", cwd=tmp_path)

    with ThreadingHTTPServer(("127.0.0.1", 0), Version) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.shutdown()


def test_a_target_that_shows_the_build_confirms_it(run_against, tmp_path):
    assert run_against(COMMIT, COMMIT[:8]).returncode == 0
    assert "confirmed by the target before and after" in (tmp_path / "out/report.html").read_text()


def test_another_build_is_refused_before_any_effect(run_against, tmp_path):
    done = run_against("f" * 40)
    assert done.returncode == 2
    assert f"says that `api` is {'f' * 40}" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_deployment_in_mid_run_makes_it_inconclusive(run_against, tmp_path):
    done = run_against(COMMIT, "f" * 40)
    assert done.returncode == 3
    assert "not confirmed at the end of the run" in done.stdout
    assert "as stated, not confirmed" in (tmp_path / "out/report.html").read_text()


def test_a_version_setting_that_reads_no_subject_is_an_error(run_against):
    done = run_against(name="worker")
    assert done.returncode == 2
    assert "reads none of the subjects (worker)" in done.stderr

"""Make reports/report.schema.json, reports/sample/ and docs/report.png again.

Run it from the repository's root: python -m tasks.sample
"""

import hashlib
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import tomli_w
from playwright.sync_api import sync_playwright

from chargeproof.report.formats import pretty, schema
from chargeproof_fixtures import catalog
from chargeproof_fixtures.charges import server

ROOT: Final = Path(__file__).parent.parent
SAMPLE: Final = Path("reports", "sample")


def write_sample() -> None:
    build = hashlib.sha256(Path(server.__file__).read_bytes()).hexdigest()
    with TemporaryDirectory() as scratch:
        target = catalog.write_target(
            "idempotent", "frees-key-on-unknown", scratch / SAMPLE / "demo"
        )
        # One operation and one fault keep the history small.
        settings = tomllib.loads(target.read_text(encoding="utf-8"))
        settings["operations"] = {"act": settings["operations"]["act"]}
        target.write_text(tomli_w.dumps(settings), encoding="utf-8")
        command = [sys.executable, "-m", "chargeproof", "run", str(target.relative_to(scratch))]
        command += ["--phases=sweep", "--faults=provider-reply-lost", "--seed=1"]
        command += [f"--subject=charges=sha256:{build}", f"--report-dir={SAMPLE}"]
        if (status := subprocess.run(command, cwd=scratch, check=False).returncode) != 1:
            sys.exit(f"The run should have failed with 1, and it exited with {status}.")
        shutil.rmtree(ROOT / SAMPLE, ignore_errors=True)
        shutil.copytree(scratch / SAMPLE, ROOT / SAMPLE)


def write_picture() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        page.goto((ROOT / SAMPLE / "report.html").resolve().as_uri())
        bottom = page.locator(".finding").first.evaluate("e => e.getBoundingClientRect().bottom")
        page.set_viewport_size({"width": 1100, "height": round(bottom) + 20})
        page.screenshot(path=ROOT / "docs" / "report.png")


if __name__ == "__main__":
    (ROOT / "reports" / "report.schema.json").write_bytes(pretty(schema()))
    write_sample()
    write_picture()

import resource

import pytest
from evidence.bundles import CORRECT, bundle_of, chargeproof, events_of, history_of, names_in

from chargeproof.errors import SetupError
from chargeproof.evidence import bundle
from chargeproof.evidence.verify import verify
from chargeproof.report.conclusion import conclude
from chargeproof.report.folder import RESERVED, Attachments, claim


@pytest.mark.parametrize("name", [*RESERVED, "demo"])
def test_a_name_that_is_taken_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SetupError, match="already holds"):
        claim(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_dangling_link_is_in_the_way_too(tmp_path):
    (tmp_path / "report.html").symlink_to(tmp_path / "nowhere")
    with pytest.raises(SetupError, match=r"already holds report\.html"):
        claim(tmp_path)


def test_a_second_run_leaves_the_first_ones_evidence_whole(passing):
    done = chargeproof("demo", *CORRECT, "--report-dir", passing)
    assert done.returncode == 2
    assert "already holds evidence" in done.stderr
    assert verify(passing).verdict == "pass"


def test_other_files_may_share_the_folder_and_are_not_evidence(passing, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    bundle_of(claim(tmp_path), events_of(passing))
    (tmp_path / "notes.txt").write_text("still mine")
    assert verify(tmp_path).manifest.beside == ("notes.txt",)


def test_a_file_that_appears_during_the_run_is_not_overwritten(failing, tmp_path):
    (tmp_path / "manifest.json").write_text("mine")
    with pytest.raises(SetupError, match="File exists"):
        bundle_of(tmp_path, events_of(failing))
    assert names_in(tmp_path) == ["history.jsonl", "manifest.json"]
    assert (tmp_path / "manifest.json").read_text() == "mine"


def test_running_out_of_room_keeps_the_history_and_no_half_bundle(failing, tmp_path):
    history = history_of(tmp_path, events_of(failing))
    report, before = conclude(history), history.path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(SetupError, match=r"Cannot write .*report\.html.*Free some space"):
            bundle.write(report, history, Attachments())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert names_in(tmp_path) == ["history.jsonl"]
    assert history.path.read_bytes() == before

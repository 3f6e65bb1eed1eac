import json

import pytest
from evidence.bundles import BROKEN, bundle_of, chargeproof, demo, events_of

from chargeproof.errors import SetupError
from chargeproof.evidence.diff import read_report
from chargeproof.evidence.merge import merge
from chargeproof.evidence.verify import NotVerified, verify


@pytest.fixture
def shards(tmp_path_factory):
    return [demo(tmp_path_factory, *BROKEN, "--shard", f"{n}/4") for n in (1, 2, 3, 4)]


@pytest.fixture
def halves(passing, tmp_path):
    """Two passing shards, of which the second is changed as asked."""

    def made(opened=None, cut=None, **attached):
        first, *rest = events_of(passing)
        second = [first | {"shard": [2, 2]} | (opened or {}), *rest][:cut]
        return [
            bundle_of(tmp_path / "1", [first | {"shard": [1, 2]}, *rest]),
            bundle_of(tmp_path / "2", second, **attached),
        ]

    return made


def findings(report):
    return sorted((f.rule, f.operation, f.faults, f.steps, f.reproduced) for f in report.findings)


def test_four_shards_merged_give_the_findings_of_one_run(shards, failing, tmp_path, key_pair):
    private, public = key_pair()
    done = chargeproof("merge", *reversed(shards), "-o", "all", "--sign", private, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert "replay all/findings/1.json --target all/demo/chargeproof.toml" in done.stdout
    merged, whole = verify(tmp_path / "all", public).report, read_report(failing)
    assert findings(merged) == findings(whole) != []
    assert [(r.id, r.status) for r in merged.rules] == [(r.id, r.status) for r in whole.rules]
    assert (merged.partial, merged.shard, merged.subjects) == (whole.partial, None, whole.subjects)
    assert merged.requests == sum(read_report(shard).requests for shard in shards)
    order = [event["seq"] for event in events_of(tmp_path / "all")]
    assert order == list(range(1, len(order) + 1))


def test_a_missing_or_repeated_shard_is_refused(shards, failing, tmp_path):
    for folders, message in (
        (shards[:2], "Missing: shard 3, 4 of 4"),
        ([*shards, shards[1]], "are both shard 2"),
        ([failing], "is not a shard"),
    ):
        with pytest.raises(SetupError, match=message):
            merge(folders, tmp_path / "all")
    assert not (tmp_path / "all").exists()


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"opened": {"subjects": {"api": f"gitCommit:{'f' * 40}"}}}, "subjects"),
        ({"opened": {"seed": 2}}, "seeds"),
        ({"opened": {"shard": [2, 3]}}, "number of shards"),
        ({"opened": {"explores": 5}}, "options"),
        ({"target_text": "# another"}, "target files"),
        ({"documents": {"api.yaml": b""}}, "OpenAPI documents"),
    ],
)
def test_shards_of_different_runs_are_refused(halves, tmp_path, change, what):
    with pytest.raises(SetupError, match=f"differ in their {what}"):
        merge(halves(**change), tmp_path / "all")


def test_an_altered_shard_is_refused(halves, tmp_path):
    folders = halves()
    (folders[1] / "report.json").write_text(json.dumps({}))
    with pytest.raises(NotVerified):
        merge(folders, tmp_path / "all")


def test_passing_shards_pass_and_keep_their_logs(halves, tmp_path):
    assert merge(halves(target_log="up"), tmp_path / "all").report.verdict == "pass"
    assert (tmp_path / "all/target.log").read_text() == "── shard 2 ──\nup\n"


def test_a_shard_that_was_cut_off_makes_the_whole_inconclusive(halves, tmp_path):
    report = merge(halves(cut=-1), tmp_path / "all").report
    assert report.verdict == "inconclusive"
    assert report.reasons == ("Shard 2: It was cut off before its end.",)


def test_the_output_may_not_damage_a_shard(halves):
    folders = halves()
    with pytest.raises(SetupError, match="inside a shard"):
        merge(folders, folders[0] / "all")
    assert verify(folders[0]).verdict == "pass"

import json
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from evidence.bundles import COMMIT, CORRECT, bundle_of, chargeproof, events_of, rehash

from chargeproof.errors import SetupError
from chargeproof.evidence.manifest import digest
from chargeproof.evidence.signing import PASSPHRASE, Signer
from chargeproof.evidence.verify import NotVerified, verify


@pytest.fixture
def signed(failing, tmp_path, key_pair):
    signer = Signer(key_pair()[0])
    attached = {"target_log": "up\n", "documents": {"api.json": b"{}"}, "target_text": "# file"}
    return bundle_of(tmp_path / "signed", events_of(failing), signer=signer, **attached)


def test_changing_or_removing_any_one_file_is_caught(signed):
    paths = [path for path in signed.rglob("*") if path.is_file()]
    assert len(paths) >= 12
    for path in paths:
        intact = path.read_bytes()
        places = (len(intact) * eighth // 8 for eighth in range(8))
        flipped = [intact[:n] + bytes([intact[n] ^ 1]) + intact[n + 1 :] for n in places]
        for changed in (intact + b"\n", intact[:-1], b"", b"[]", *flipped):
            path.write_bytes(changed)
            with pytest.raises(SetupError):
                verify(signed)
        path.unlink()
        with pytest.raises(SetupError):
            verify(signed)
        path.write_bytes(intact)
    assert verify(signed).verdict == "fail"


def test_the_envelope_is_plain_dsse_over_an_in_toto_statement(signed, tmp_path):
    envelope = json.loads((signed / "statement.dsse.json").read_text())
    payload = b64decode(envelope["payload"])
    encoded = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload)
    key = load_pem_public_key((tmp_path / "key.pub").read_bytes())
    key.verify(b64decode(envelope["signatures"][0]["sig"]), encoded)
    statement = json.loads(payload)
    assert statement["subject"] == [{"name": "api", "digest": {"gitCommit": COMMIT}}]
    predicate = statement["predicate"]
    assert (predicate["result"], predicate["failedTests"]) == ("FAILED", ["double-effect"])
    manifest = digest((signed / "manifest.json").read_bytes())
    assert predicate["configuration"][0]["digest"] == {"sha256": manifest}


def test_only_a_whole_clean_pass_is_attested_as_passed(passing, tmp_path):
    def result(folder):
        return json.loads((folder / "statement.json").read_text())["predicate"]["result"]

    events = events_of(passing)
    events[0]["partial"] = []
    assert result(passing) == "WARNED"
    assert result(bundle_of(tmp_path / "whole", events)) == "PASSED"
    assert result(bundle_of(tmp_path / "cut", events[:-1])) == "FAILED"


def test_a_signature_counts_only_with_the_signers_key(signed, passing, tmp_path, key_pair):
    assert verify(signed, tmp_path / "key.pub").signer_is_known
    assert "treat the bundle as unsigned" in " ".join(chargeproof("verify", signed).stdout.split())
    with pytest.raises(NotVerified, match="names the signing key"):
        verify(signed, key_pair("other")[1])
    with pytest.raises(NotVerified, match="is not signed"):
        verify(passing, tmp_path / "key.pub")
    with pytest.raises(SetupError, match="not the public half"):
        verify(signed, tmp_path / "key.pem")


def test_redone_hashes_break_the_signature(signed):
    (signed / "inputs/target-file.txt").write_text("# another")
    rehash(signed)
    with pytest.raises(NotVerified, match="not a valid signature"):
        verify(signed)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ec.generate_private_key(ec.SECP256R1()),
        lambda: rsa.generate_private_key(65537, 2048),
    ],
)
def test_ecdsa_and_rsa_keys_sign(make, key_pair, passing, tmp_path):
    private, public = key_pair(key=make())
    folder = bundle_of(tmp_path / "signed", events_of(passing), signer=Signer(private))
    assert verify(folder, public).verdict == "pass"


def test_weak_and_unsupported_keys_are_refused(key_pair):
    for key in (rsa.generate_private_key(65537, 1024), ec.generate_private_key(ec.SECP256K1())):
        with pytest.raises(SetupError, match="not the private half"):
            Signer(key_pair(key=key)[0])


def test_an_encrypted_key_takes_its_passphrase_from_the_environment(key_pair, monkeypatch):
    private, public = key_pair(passphrase=b"open up")
    with pytest.raises(SetupError, match=PASSPHRASE):
        Signer(private)
    monkeypatch.setenv(PASSPHRASE, "open up")
    assert Signer(private).public.text == public.read_text()


def test_a_bad_key_is_refused_before_the_run_starts(key_pair, tmp_path):
    done = chargeproof("demo", *CORRECT, "--sign", key_pair()[1], cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("error: ")
    assert not list(tmp_path.rglob("history.jsonl"))

import shutil

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from evidence.bundles import BROKEN, CORRECT, demo


@pytest.fixture
def failing(tmp_path_factory, tmp_path):
    return shutil.copytree(demo(tmp_path_factory, *BROKEN), tmp_path / "failing")


@pytest.fixture
def passing(tmp_path_factory, tmp_path):
    return shutil.copytree(demo(tmp_path_factory, *CORRECT), tmp_path / "passing")


@pytest.fixture
def key_pair(tmp_path):
    def written(name="key", key=None, passphrase=None):
        key = key or Ed25519PrivateKey.generate()
        lock = pem.BestAvailableEncryption(passphrase) if passphrase else pem.NoEncryption()
        private, public = tmp_path / f"{name}.pem", tmp_path / f"{name}.pub"
        private.write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, lock))
        info = pem.PublicFormat.SubjectPublicKeyInfo
        public.write_bytes(key.public_key().public_bytes(pem.Encoding.PEM, info))
        return private, public

    return written

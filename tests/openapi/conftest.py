import json

import pytest

from chargeproof.hosts import Hosts
from chargeproof.openapi.document import load


@pytest.fixture
def document(tmp_path):
    """Loads text, or an OpenAPI 3.1 document with the given paths and other fields."""

    def loaded(content, name=None, **fields):
        if isinstance(content, dict):
            version = {} if "swagger" in fields else {"openapi": "3.1.0"}
            content = json.dumps({**version, "paths": content, **fields})
            name = name or "api.json"
        path = tmp_path / (name or "api.yaml")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(str(path.relative_to(tmp_path)), tmp_path, Hosts())

    return loaded

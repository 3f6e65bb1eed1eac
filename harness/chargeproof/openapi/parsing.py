"""From the bytes of a JSON or YAML file to JSON values, within stated limits."""

import json
import re
from typing import Any, Final

import yaml

from ..errors import SetupError

MAX_DEPTH: Final = 100
MAX_ALIAS_GROWTH: Final = 1_000_000

# YAML 1.2, as OpenAPI requires: `no`, `12:30` and `2024-01-31` are text.
SCALARS: Final = {
    "null": (r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    "bool": (r"true|True|TRUE|false|False|FALSE", "tTfF"),
    "int": (r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+", "-+0123456789"),
    "float": (
        r"[-+]?((\.[0-9]+|[0-9]+\.[0-9]*)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
        "-+.0123456789",
    ),
    "merge": (r"<<", "<"),
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Keys are text however they look, as in `200:`."""
        self.flatten_mapping(node)
        return {
            self.construct_scalar(key): self.construct_object(value, deep)
            for key, value in node.value
        }


for _tag, (_pattern, _first) in SCALARS.items():
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), list(_first)
    )
for _tag in ("timestamp", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def parse(content: bytes, name: str) -> Any:
    try:
        text = content.decode(json.detect_encoding(content))
        if text.lstrip().startswith("{") and not name.lower().endswith((".yaml", ".yml")):
            value = json.loads(text)
        else:
            _measure_yaml(text, name)
            value = yaml.load(text, _Loader)
    except UnicodeDecodeError as error:
        raise SetupError(f"{name}: byte {error.start} is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise SetupError(f"{name}, line {error.lineno}: not JSON: {error.msg}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SetupError(f"{name}, line {line}: not YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise SetupError(f"{name} is not JSON or YAML: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise _too_deep(name) from None
    if nests_beyond(value, MAX_DEPTH):
        raise _too_deep(name)
    return value


def nests_beyond(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True


def _measure_yaml(text: str, name: str) -> None:
    """Works on events, since building a deep or self-multiplying document is itself the harm."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = growth = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            values += 1
            sizes[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            sizes[event.anchor] = MAX_ALIAS_GROWTH + 1  # an alias inside its anchor never ends
            opened.append((event.anchor, values))
            values += 1
            if len(opened) > MAX_DEPTH:
                raise _too_deep(name)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
            growth += sizes.get(event.anchor, 0)
            if growth > MAX_ALIAS_GROWTH:
                raise SetupError(
                    f"{name}: its YAML aliases expand to more than {MAX_ALIAS_GROWTH:,} values,"
                    f" at `*{event.anchor}`. Share schemas with `$ref` instead."
                )


def _too_deep(name: str) -> SetupError:
    return SetupError(
        f"{name} nests more than {MAX_DEPTH} levels deep. Move inner schemas out with `$ref`."
    )

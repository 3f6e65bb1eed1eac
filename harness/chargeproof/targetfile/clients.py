"""The target file that `--client PROVIDER -- COMMAND` stands for."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from ..errors import SetupError, suggestion
from .commands import IN_COMMANDS
from .fields import setting_name
from .load import Loaded, parse
from .placeholders import ANYWHERE
from .presets import available
from .source import Source
from .template import PLACEHOLDER

SUFFIX: Final = "-client"
ENVIRONMENT: Final = """
[target.env]
BASE_URL = "{witness}"
REF = "{ref}"
AMOUNT = "{amount}"
STATE_DIR = "{scratch}"
"""


def of_client(name: str, command: Sequence[str]) -> Loaded:
    """A provider's preset for clients is used if it has one, since that names its own variables."""
    presets = {each.removesuffix(SUFFIX) for each in available("presets") if each.endswith(SUFFIX)}
    known, wanted = {*presets, *available("providers")}, setting_name(name).removesuffix(SUFFIX)
    if wanted not in known:
        raise SetupError(f"--client: `{name}` is not known. {suggestion(wanted, known)}")
    if not command:
        raise SetupError(f"Give the command to test, as in: --client {wanted} -- python buy.py")
    words = json.dumps([PLACEHOLDER.sub(_escaped, word) for word in command], ensure_ascii=False)
    if re.search("[\x7f\ud800-\udfff]", words):
        raise SetupError("The command holds a byte that is not text. Put it in a script.")
    target = f"[target]\nrun = {words}\nin-current-folder = true\n{ENVIRONMENT}"
    if wanted in presets:
        text = f'preset = "{wanted}{SUFFIX}"\n\n{target}'
    else:
        provider = f'TOKEN = "{{credential}}"\n\n[witness]\nuse = "{wanted}"\n'
        text = f'contract = "client"\n\n{target}{provider}'
    return parse(Source(Path(f"--client {wanted}"), text))


def _escaped(match: re.Match[str]) -> str:
    """Braces that are not ours, and any `${NAME}`, are left for the command's own language."""
    if match[0][1:-1] in ANYWHERE | IN_COMMANDS:
        return match[0]
    dollar = match[2] or ""
    return f"{dollar}{{{match[0].removeprefix(dollar)}}}"

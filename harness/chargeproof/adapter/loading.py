"""Finding the class that "module:Class" names."""

import importlib
import inspect
import sys
from pathlib import Path
from types import ModuleType

from ..errors import SetupError


def imported(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name == "siglume_api_sdk":
            fix = "Install it with: pip install 'chargeproof[siglume]'"
        elif f"{module}.".startswith(f"{error.name}."):
            fix = f"Check the name, and that it is in {Path.cwd()}."
        else:
            fix = f"`{module}` needs it, so install it for {sys.executable}."
        raise SetupError(f"There is no module `{error.name}`. {fix}") from None


def adapter_class(name: str, base: type) -> type:
    module_name, _, class_name = (part.strip() for part in name.partition(":"))
    module_name = module_name.removesuffix(".py")
    if not (class_name and all(map(str.isidentifier, module_name.split(".")))):
        raise SetupError(f'{name!r} names no adapter. Write it as "module:Class".')
    sys.path.insert(0, str(Path.cwd()))
    adapters = {
        key: value
        for key, value in vars(imported(module_name)).items()
        if isinstance(value, type) and issubclass(value, base) and value is not base
    }
    if class_name not in adapters:
        has = ", ".join(adapters) or "none"
        raise SetupError(f"`{module_name}` has no AppAdapter `{class_name}`. It has: {has}.")
    try:
        inspect.signature(adapters[class_name]).bind()
    except TypeError:
        raise SetupError(f"`{name}` needs arguments. Name a subclass that supplies them.") from None
    return adapters[class_name]

"""Giving each operation of a target file its kind, and checking them against the contract."""

from ..errors import suggestion
from ..model.operations import KINDS, MAIN
from ..targetfile.load import Loaded
from ..targetfile.placeholders import FIGURE_READS
from ..targetfile.requests import Operation
from .capabilities import cast, of_kind
from .contract import Contract


def settle(loaded: Loaded, contract: Contract) -> None:
    file = loaded.file
    for name, operation in file.operations.items():
        kind = contract.names.get(operation.kind, operation.kind)
        if kind not in (*contract.required, *contract.optional):
            words = contract.words(*contract.required, *contract.optional)
            message = f"`{contract.name}` has no operation `{kind}`. {suggestion(kind, words)}"
            if operation.method != "GET":
                message += f' A further effectful one takes kind = "{contract.words(MAIN)[0]}".'
            raise loaded.source.error(["operations", name], message)
        file.operations[name] = operation.model_copy(update={"kind": kind})
    for kind in contract.required:
        if file.operations.keys().isdisjoint(words := contract.words(kind)):
            tables = " or ".join(f"[operations.{word}]" for word in words)
            raise loaded.source.error(["operations"], f"{tables} is missing. Add it.")
    money = next(iter(of_kind(file, MAIN).values())).money
    for name, operation in file.operations.items():
        if problem := _problem(operation):
            raise loaded.source.error(["operations", name], problem)
        for invalid, changes in operation.invalid.items():
            for each in changes.after:
                if each not in file.setup or file.setup[each].per != "invalid":
                    message = f'it needs a [setup.{each}] with per = "invalid".'
                    raise loaded.source.error(
                        ["operations", name, "invalid", invalid, "after"], message
                    )
        if KINDS[operation.kind].shows_figures:
            file.operations[name] = operation.model_copy(update={"money": operation.money or money})
    _check_roles(loaded)


def _problem(operation: Operation) -> str | None:
    reads = {name for request in (operation, *operation.also) for name in request.read}
    shows_figures = KINDS[operation.kind].shows_figures
    for table, words in (("states", operation.states), ("statuses", operation.statuses)):
        if words and "state" not in operation.read:
            return f'it lists `{table}`, so it needs read = {{ state = "$response.body#/status" }}.'
    if operation.statuses and not shows_figures:
        return "only a payment's `get` has `statuses`. For outcomes, write `states`."
    if shows_figures and not (reads & FIGURE_READS or operation.statuses):
        return (
            "it reads nothing of the books. Read any of `authorized`, `captured`, `refunded` and"
            " `net`, or a `state` with its `statuses`."
        )
    return None


def _check_roles(loaded: Loaded) -> None:
    file = loaded.file
    for table, requests in (("operations", file.operations), ("setup", file.setup)):
        for name, request in requests.items():
            if request.role and f"role.{request.role}" not in cast(file):
                message = f'no caller has that role. Add [[callers]] with role = "{request.role}".'
                raise loaded.source.error([table, name, "role"], message)

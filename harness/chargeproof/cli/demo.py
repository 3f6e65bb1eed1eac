"""`demo`: the harness against its own reference servers."""

import shutil
from typing import TYPE_CHECKING, Any

import click

from ..errors import SetupError, suggestion
from .console import say
from .options import run_options
from .running import run_target

if TYPE_CHECKING:
    from ..engine.launch import Outcome

TOUR_DEFECT = "frees-key-on-unknown"
TOUR_FAULT = "provider-reply-lost"


@click.command()
@click.argument("contract", required=False)
@click.option("--defect", metavar="NAME|none", help="A defect, or a correct style, of the target.")
@click.option("--list", "listing", is_flag=True, help="List the defects, each with its rule.")
@run_options
def demo(contract: str | None, defect: str | None, listing: bool, **options: Any) -> int:
    """Test a bundled server or client. With no CONTRACT, tour a correct and a broken one."""
    from chargeproof_fixtures import catalog

    if not (contract or defect or listing):
        return _tour(options)
    contract = (contract or "idempotent").strip().lower()
    if contract not in catalog.PACKAGES:
        raise SetupError(
            f"`{contract}` is not a contract. {suggestion(contract, catalog.PACKAGES)}"
        )
    variants = catalog.variants(contract)
    if listing:
        defects = [each for each in variants.values() if each.breaks and not each.needs]
        width = max(len(each.name) for each in defects)
        say((f"{each.name:<{width}}  {each.breaks}", "") for each in defects)
        return 0
    name = (defect or "none").strip().lower()
    if name not in (*variants, "none"):
        raise SetupError(f"`{name}` is not a defect of `{contract}`. {suggestion(name, variants)}")
    return _demonstrate(contract, name, options).report.exit_status


def _tour(options: dict[str, Any]) -> int:
    # The sweep shows the defect. Fuzzing and exploration would nearly double the wait.
    slow = {"fuzz"} if options["plans"] else {"fuzz", "explore"}
    options["phases"] = tuple(e for e in options["phases"] if e not in slow) or options["phases"]
    verdicts = []
    for name, title in (
        ("none", "First, a charge API that gets everything right."),
        (TOUR_DEFECT, "Now the same API, taking a lost provider reply for a failure."),
    ):
        say([("", ""), (title, "bold")])
        folder = options["report_dir"] and options["report_dir"] / (
            "correct" if name == "none" else "broken"
        )
        # One fault shows the defect; each of the others would report it again.
        few = name == TOUR_DEFECT and options["faults"] is None
        own = {"report_dir": folder} | ({"faults": (TOUR_FAULT,)} if few else {})
        outcome = _demonstrate("idempotent", name, options | own)
        if outcome.interrupted:
            return 3
        verdicts.append(outcome.report.verdict)
    if verdicts == ["pass", "fail"]:
        say(
            [
                ("", ""),
                ("Both came out as expected. Try yours: chargeproof learn --help", "bold"),
            ]
        )
        return 0
    say([("", ""), (f"Expected a pass and a fail, and got {' and '.join(verdicts)}.", "bold red")])
    return 1


def _demonstrate(contract: str, name: str, options: dict[str, Any]) -> "Outcome":
    """The target file goes into the report's folder, so that its findings can be replayed."""
    from chargeproof_fixtures import catalog

    from ..report.folder import claim
    from ..targetfile.load import load

    folder = claim(options["report_dir"])
    try:
        file = catalog.write_target(contract, name, folder / "demo")
        return run_target(load(file), options | {"report_dir": folder})
    except SetupError:
        shutil.rmtree(folder / "demo", ignore_errors=True)
        raise

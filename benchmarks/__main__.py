import asyncio
import json
from importlib import import_module

import click

from fedchain.federation.parts import tune_process
from tests.cluster import MissingPrograms

_NAMES = "chaos commands data ecg encryption job ledger privacy reading reconciling rounds scale screening training"


@click.command()
@click.argument("name", type=click.Choice(_NAMES.split()))
@click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
def main(name: str, as_json: bool) -> None:
    """A case is another's cost over ours, and has a target. Everything else is a figure.

    Of `job`, `rounds`, `scale` and `screening`, FEDCHAIN_ONLY picks the cases whose names match a regular expression.
    FEDCHAIN_RUNS sets how many runs the first two alternate, and how many seeds the last takes, from FEDCHAIN_SEED on.
    Of `ecg`, FEDCHAIN_ONLY picks among `unseen`, `marks` and `leads`, and FEDCHAIN_RUNS sets the first one's seeds.
    """
    tune_process()
    try:
        report = asyncio.run(import_module(f"benchmarks.{name}").measure())
    except MissingPrograms as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        click.echo(json.dumps(report, indent=1))
        return
    for case in report["cases"]:
        click.echo(f"{case['name']}: {case['ratio']:.2f} times (target {case['target']})")
    for figure, value in report["figures"].items():
        click.echo(f"{figure}: {json.dumps(value)}")


if __name__ == "__main__":
    main()

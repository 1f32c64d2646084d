"""Options that several commands take."""

from pathlib import Path

import click


def _data_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("fedchain")


STATE = click.option(
    "--state",
    envvar="FEDCHAIN_STATE",
    type=click.Path(file_okay=False, path_type=Path),
    default=_data_folder,
    show_default="your data folder",
    help="Where this machine keeps keys and privacy spend.",
)
KEY = click.option(
    "--key",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The publisher's key, or a member hospital's envelope.key.  [default: those in --state]",
)
MANIFESTS = click.argument("manifest", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
TASK = click.option("--task", "task_name", help="Which TrainingTask, if the manifests hold several.")
FORM = click.option("--output", "-o", "form", default="table", type=click.Choice(["table", "json", "csv"]))

"""The source of earlier releases, from the repository's history."""

from pathlib import Path

from tests.cluster.programs import REPOSITORY, ClusterError, run

RELEASE_0_1 = "17cf0ff"


def check_out_0_1(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    archive = folder / "source.tar"
    try:
        run("git", "-C", REPOSITORY, "archive", f"--output={archive}", RELEASE_0_1)
    except ClusterError as error:
        raise ClusterError(f"the upgrade test needs a clone that has release 0.1, {RELEASE_0_1}: {error}") from None
    run("tar", "-xf", archive, "-C", folder)
    archive.unlink()
    return folder

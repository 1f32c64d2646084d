"""One task's process."""

import logging
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from fedchain.federation.hospital.client import serve_task
from fedchain.federation.parts import log_as
from fedchain.federation.settings import HospitalSettings
from fedchain.identity.credentials import Reread
from fedchain.premises.membership import Membership

log = logging.getLogger(__name__)


async def run_task(settings: HospitalSettings, state: Path, _: Callable[[str], None]) -> None:
    """The log stays on the premises, so it has the details that the hub is not told."""
    log_as(f"task {settings.task[:8]}: ")
    once = lru_cache(maxsize=1)(log.warning)
    await serve_task(settings, Reread(Membership(state).credentials), once, is_far=True)

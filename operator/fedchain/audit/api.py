"""The audit's REST API, over HTTPS, for those with a member's certificate."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache, partial

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from fedchain.audit import openapi
from fedchain.audit.history import UnknownTask
from fedchain.audit.tables import TABLES, Table
from fedchain.errors import Unreachable
from fedchain.identity.credentials import Credentials, Holder, Identity
from fedchain.ledger.base import Ledger
from fedchain_chaincode.world import Refused


def _error(status: int, words: object) -> web.Response:
    return web.json_response({"error": str(words)}, status=status)


async def _read(ledger: Ledger, table: Table, request: web.Request) -> web.Response:
    try:
        asked = table.request.model_validate({**request.query, **request.match_info})
    except ValidationError as error:
        return _error(400, "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors()))
    try:
        return web.json_response(text=(await table.read(ledger, asked)).model_dump_json())
    except UnknownTask as error:
        return _error(404, error)
    except (Unreachable, Refused) as error:
        return _error(503, error)


def _renewing_tls(holder: Holder) -> ssl.SSLContext:
    context_of = lru_cache(maxsize=1)(partial(Credentials.tls_context, server=True))
    first = context_of(holder.now())
    first.sni_callback = lambda connection, *_: setattr(connection, "context", context_of(holder.now()))
    return first


@asynccontextmanager
async def serving(
    address: str, holder: Holder, ledger: Ledger, is_member: Callable[[Identity], bool]
) -> AsyncIterator[int]:
    @web.middleware
    async def members_only(request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = request.get_extra_info("ssl_object")
        caller = Identity.of(ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True)).encode())
        return (
            await handler(request)
            if is_member(caller)
            else _error(403, f"the {caller.role} {caller.name} is not a member")
        )

    async def describe(request: web.Request) -> web.Response:
        if request.path.endswith(".json"):
            return web.json_response(openapi.document())
        return web.Response(text=openapi.page(), content_type="text/html")

    application = web.Application(middlewares=[members_only])
    application.add_routes([web.get(path, describe) for path in ("/", "/docs", "/openapi.json")])
    application.add_routes([web.get(table.path, partial(_read, ledger, table)) for table in TABLES.values()])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        host, _, port = address.rpartition(":")
        await web.TCPSite(runner, host or None, int(port), ssl_context=_renewing_tls(holder)).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()

"""Reports each complete list that kopf fetches.

kopf lists a kind again when its watch has expired, but shows its handlers only the objects that are still there, and
nothing at all for an empty list. The HTTP session that it takes from us is the one public place that sees a list whole.
"""

from collections.abc import Callable
from typing import Any

import aiohttp
import kopf

from fedchain.controllers.cache import Collection
from fedchain.controllers.pods import Object

OnList = Callable[[Collection, list[Object], int], None]


def observed_session(connection: kopf.ConnectionInfo, on_list: OnList) -> kopf.AiohttpSession:
    """`on_list` gets the collection, its objects and the list's resource version. kopf must not page its lists."""

    async def observe(_session: Any, _context: Any, request: aiohttp.TraceRequestEndParams) -> None:
        if request.method != "GET" or "watch" in request.url.query or not request.response.ok:
            return
        if "items" in (listed := await request.response.json()):
            kind, path = listed["kind"].removesuffix("List"), request.url.parts
            items = [each | {"apiVersion": listed["apiVersion"], "kind": kind} for each in listed["items"] or ()]
            namespace = path[-2] if path[-3] == "namespaces" else None
            on_list((kind, namespace), items, int(listed["metadata"]["resourceVersion"]))

    tracing = aiohttp.TraceConfig()
    tracing.on_request_end.append(observe)
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=connection.as_ssl_context()),
        headers=connection.as_http_headers(),
        trace_configs=[tracing],
    )
    return kopf.AiohttpSession(server=connection.server, aiohttp_session=session)

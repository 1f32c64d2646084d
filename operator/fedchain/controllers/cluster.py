"""The operator's requests to the Kubernetes API."""

import asyncio
import json
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import kubernetes
from kubernetes.client.exceptions import ApiException

from fedchain.api.resources import KINDS
from fedchain.controllers.pods import Object

_MANAGER = "fedchain"
_SECONDS = 30
_PLURALS = {name: kind.plural for name, kind in KINDS.items()} | {
    "NetworkPolicy": "networkpolicies",
    "StorageClass": "storageclasses",
}


def plural_of(kind: str) -> str:
    return _PLURALS.get(kind, f"{kind.lower()}s")


class Rejected(Exception):
    """The API server understood the request, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Cluster:
    def __init__(self) -> None:
        kubernetes.config.load_incluster_config()
        # Every kind is known, so there is nothing to discover.
        self._client = kubernetes.dynamic.DynamicClient(kubernetes.client.ApiClient(), discoverer=lambda *_: None)

    async def _request(
        self, method: str, namespace: str, target: Object, suffix: str, body: Object | None, **options: Any
    ) -> Object:
        version, plural = target["apiVersion"], plural_of(target["kind"])
        collection = f"/{'apis' if '/' in version else 'api'}/{version}/namespaces/{namespace}/{plural}"

        def send() -> Object:
            try:
                response = self._client.request(
                    method, collection + suffix, body, serialize=False, _request_timeout=_SECONDS, **options
                )
            except ApiException as error:
                if not 400 <= error.status < 500:
                    raise
                raise Rejected(error.status, json.loads(error.body).get("message", "")) from None
            return dict(json.loads(response.data))

        return await asyncio.to_thread(send)

    async def exists(self, namespace: str, reference: Object) -> bool:
        """Whether the object that an owner reference names is there now, by the API server and not by a watch."""
        try:
            found = await self._request("get", namespace, reference, f"/{reference['name']}", None)
        except Rejected as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return False
            raise
        return bool(found["metadata"]["uid"] == reference["uid"])

    async def create(self, namespace: str, wanted: Object) -> Object:
        return await self._request("post", namespace, wanted, "", wanted, field_manager=_MANAGER)

    async def apply(self, namespace: str, wanted: Object, subresource: str = "") -> Object:
        suffix = f"/{wanted['metadata']['name']}{subresource}"
        options = {"content_type": "application/apply-patch+yaml", "field_manager": _MANAGER, "force_conflicts": True}
        return await self._request("patch", namespace, wanted, suffix, wanted, **options)

    async def delete(self, namespace: str, found: Object) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": found["metadata"]["uid"]}}
        with suppress(Rejected):
            await self._request("delete", namespace, found, f"/{found['metadata']['name']}", options)

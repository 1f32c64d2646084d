"""The operator's copy of the objects that it watches, kept true by lists, watch events and its own writes."""

from collections import defaultdict
from collections.abc import Awaitable, Iterable

from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Key, key_of

Collection = tuple[str, str | None]
"""A kind, and the namespace in which it is listed. None is the whole cluster."""


def _version(found: Object) -> int:
    return int(found["metadata"]["resourceVersion"])


class Cache:
    def __init__(self, collections: Iterable[Collection]) -> None:
        self._objects: dict[str | None, dict[Key, Object]] = defaultdict(dict)
        self._listed_at: dict[Collection, int | None] = dict.fromkeys(collections)
        # A version that the API server has reached, so that no later list is older unless etcd was restored.
        self._reached: dict[Collection, int] = defaultdict(int)
        self._deleted_during_write: dict[object, set[str]] = {}

    @property
    def is_synced(self) -> bool:
        """Until every collection has been listed, an object that exists could look deleted."""
        return None not in self._listed_at.values()

    def holds(self, collection: Collection) -> bool:
        return collection in self._listed_at

    def namespaces_with(self, kinds: Iterable[str]) -> set[str]:
        wanted = set(kinds)
        return {name for name, held in self._objects.items() if name and any(kind in wanted for kind, _ in held)}

    def visible_in(self, namespace: str) -> dict[Key, Object]:
        """The namespace's objects, and the cluster-scoped ones."""
        return self._objects.get(namespace, {}) | self._objects.get(None, {})

    def replace(self, collection: Collection, items: Iterable[Object], version: int) -> None:
        """Take a complete list. No event reports what was deleted while the watch was down: it is only absent here."""
        kind, scope = collection
        is_rewound, self._reached[collection] = version < self._reached[collection], version
        for held in [each for name, each in self._objects.items() if scope in (None, name)]:
            for key in [key for key in held if key[0] == kind]:
                if is_rewound or _version(held[key]) <= version:
                    del held[key]
                else:
                    # Our own write, made while the list was on its way.
                    self._note(held[key])
        for each in items:
            self._store(each)
        self._listed_at[collection] = version

    def _collection_of(self, found: Object) -> Collection:
        own = found["kind"], found["metadata"].get("namespace")
        return own if self.holds(own) else (found["kind"], None)

    def _note(self, found: Object) -> None:
        collection = self._collection_of(found)
        self._reached[collection] = max(self._reached[collection], _version(found))

    def put(self, found: Object) -> None:
        """Take a watch event's object."""
        self._note(found)
        self._store_unless_listed(found)

    def _store_unless_listed(self, found: Object) -> None:
        # An event or a reply that is older than the last list must not bring back what that list lacked.
        if _version(found) > (self._listed_at.get(self._collection_of(found)) or 0):
            self._store(found)

    def _store(self, found: Object) -> None:
        held, key = self._objects[found["metadata"].get("namespace")], key_of(found)
        if key not in held or _version(held[key]) < _version(found):
            metadata = {name: value for name, value in found["metadata"].items() if name != "managedFields"}
            held[key] = found | {"metadata": metadata}

    def remove(self, deleted: Object) -> None:
        namespace, key, uid = deleted["metadata"].get("namespace"), key_of(deleted), deleted["metadata"]["uid"]
        self._note(deleted)
        for uids in self._deleted_during_write.values():
            uids.add(uid)
        held = self._objects[namespace]
        if key in held and held[key]["metadata"]["uid"] == uid:
            del held[key]
        if not held:
            del self._objects[namespace]

    async def write_through(self, write: Awaitable[Object]) -> Object:
        """The watches lag behind our own writes. Acting on them alone would, say, issue a certificate twice."""
        self._deleted_during_write[write] = set()
        try:
            written = await write
        finally:
            deleted = self._deleted_during_write.pop(write)
        if written["metadata"]["uid"] not in deleted:
            self._store_unless_listed(written)
        return written

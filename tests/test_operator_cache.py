"""The operator's cache, in the orders in which lists, events and replies to writes can reach it."""

import pytest

from fedchain.controllers.cache import Cache
from tests.federation import in_a_loop

SECRETS = ("Secret", None)


def secret(name, version, uid=None, namespace="ns"):
    metadata = {"name": name, "namespace": namespace, "uid": uid or name, "resourceVersion": str(version)}
    return {"kind": "Secret", "metadata": metadata}


def held(cache, namespace="ns"):
    return {name: int(each["metadata"]["resourceVersion"]) for (_, name), each in cache.visible_in(namespace).items()}


async def reply(written, meanwhile=lambda: None):
    meanwhile()
    return written


@in_a_loop
async def test_a_list_drops_our_own_write_if_it_lacks_it_unless_the_write_is_newer():
    cache = Cache([SECRETS])
    await cache.write_through(reply(secret("deleted unseen", 5)))
    await cache.write_through(reply(secret("newer", 11)))
    cache.replace(SECRETS, [], 10)
    assert held(cache) == {"newer": 11}


@in_a_loop
async def test_a_late_reply_or_event_brings_nothing_back():
    cache = Cache([SECRETS])
    await cache.write_through(reply(secret("a", 5), lambda: cache.remove(secret("a", 6))))
    assert held(cache) == {}
    await cache.write_through(reply(secret("b", 7), lambda: cache.replace(SECRETS, [], 10)))
    cache.put(secret("c", 8))
    assert held(cache) == {}


def test_events_about_an_earlier_object_of_the_same_name_change_nothing():
    cache = Cache([SECRETS])
    cache.put(secret("a", 9, "second"))
    cache.put(secret("a", 7, "first"))
    cache.remove(secret("a", 8, "first"))
    assert held(cache) == {"a": 9}


def test_each_namespace_that_is_watched_apart_has_its_own_list():
    cache = Cache([("Secret", "ns"), ("Secret", "other")])
    cache.replace(("Secret", "ns"), [secret("a", 1)], 2)
    assert not cache.is_synced
    cache.replace(("Secret", "other"), [], 3)
    assert (cache.is_synced, held(cache), held(cache, "other")) == (True, {"a": 1}, {})


@pytest.mark.parametrize("listed_at", [400, 950], ids=["older than an event", "older than a list"])
def test_a_list_from_a_restored_etcd_replaces_everything(listed_at):
    cache, later = Cache([SECRETS]), [secret("a", 900), secret("b", 901)]
    cache.replace(SECRETS, later if listed_at > 901 else [], listed_at)
    for each in later:
        cache.put(each)
    cache.replace(SECRETS, [secret("a", 300)], 500)
    assert held(cache) == {"a": 300}
    cache.put(secret("a", 501))
    assert held(cache) == {"a": 501}


@in_a_loop
async def test_our_own_write_outlasts_only_one_list_that_is_older():
    cache = Cache([SECRETS])
    await cache.write_through(reply(secret("lost in a restore", 900)))
    cache.replace(SECRETS, [], 500)
    cache.replace(SECRETS, [], 510)
    assert held(cache) == {}

"""One function of the contract, with its arguments."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any, ClassVar, get_type_hints

from pydantic import TypeAdapter

from fedchain_chaincode.records import Record
from fedchain_chaincode.world import World


class Call[Result](Record, ABC):
    writer: ClassVar[str | None] = None
    """The role that may make this transaction. None marks a query, which every member may make."""

    @abstractmethod
    def run(self, world: World) -> Result: ...

    def encode_result(self, result: Result) -> bytes:
        return _result_adapter(type(self)).dump_json(result)

    def decode_result(self, payload: bytes) -> Result:
        result: Result = _result_adapter(type(self)).validate_json(payload)
        return result


@cache
def _result_adapter(call: type) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(call.run)["return"])  # type: ignore[attr-defined]

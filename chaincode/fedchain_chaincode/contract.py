"""The contract's one entry point, which every ledger calls."""

import inspect
from typing import Any

from pydantic import ValidationError

from fedchain_chaincode import queries, transactions
from fedchain_chaincode.call import Call
from fedchain_chaincode.world import Caller, Refused, State, World, require

FUNCTIONS: dict[str, type[Call[Any]]] = {
    name: member
    for module in (transactions, queries)
    for name, member in vars(module).items()
    if isinstance(member, type) and issubclass(member, Call) and not inspect.isabstract(member)
}


def invoke(state: State, caller: Caller, function: str, arguments: bytes) -> bytes:
    require(function in FUNCTIONS, f"the contract has no function {function!r:.80}")
    try:
        call = FUNCTIONS[function].model_validate_json(arguments, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise Refused(f"{function}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    require(call.writer in (None, caller.role), f"only the {call.writer} may call {function}")
    return call.encode_result(call.run(World(state, caller)))

"""Undo what a forward pass leaves in a model, so that nothing of one patient reaches the next one's pass."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

# Exact types, as a subclass may refuse to be changed.
_MUTABLE = (dict, OrderedDict, defaultdict, list, set, deque)


class Snapshot:
    """A model's parameters, buffers and attributes, with the tensors and built-in containers that those hold.

    As a context manager, it restores them on leaving.
    """

    def __init__(self, model: nn.Module) -> None:
        self._tensors: list[tuple[Tensor, Tensor]] = []
        self._containers: list[tuple[Any, Any]] = []
        # TorchScript keeps its tensors out of the module's attributes.
        self._visit((model, *model.parameters(), *model.buffers()), set())
        # Whole storages are copied back every time: a write through `.data` does not show in a version counter.
        storages = {each.untyped_storage().data_ptr(): each for each, _ in self._tensors}
        self._memory = [
            torch.empty(0, dtype=torch.uint8, device=each.device).set_(each.untyped_storage())
            for each in storages.values()
        ]
        self._saved = [each.clone() for each in self._memory]

    def _visit(self, value: object, seen: set[int]) -> None:
        if id(value) in seen:
            return
        seen.add(id(value))
        if isinstance(value, nn.Module):
            self._visit(vars(value), seen)
        elif isinstance(value, Tensor) and value.layout == torch.strided:
            self._tensors.append((value, value.detach()))
        elif isinstance(value, dict | list | set | deque | tuple):
            if isinstance(value, _MUTABLE) and type(value) in _MUTABLE:
                self._containers.append((value, value.copy()))
            for each in value.values() if isinstance(value, dict) else value:
                self._visit(each, seen)

    def restore(self) -> None:
        for container, content in self._containers:
            if container or content:
                container.clear()
                (container.update if isinstance(container, dict | set) else container.extend)(content)
        for tensor, data in self._tensors:
            tensor.data = data
        for memory, saved in zip(self._memory, self._saved, strict=True):
            memory.copy_(saved)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()

    def attempt[Result](self, work: Callable[..., Result], *arguments: object) -> Result | None:
        """Run the model on private rows, and restore it. None if it raised: an error would tell of those rows."""
        with self:
            try:
                return work(*arguments)
            except MemoryError, torch.OutOfMemoryError:
                raise
            except Exception:
                return None

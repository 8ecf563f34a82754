"""What `Geometry` and `Grid` share: frozen records of tensors that move, detach and collate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.data._utils.collate import default_collate_fn_map

from torchsar import tracing


@dataclass(frozen=True, eq=False)
class Value:
    """A frozen record of float64 tensors, checked once when it is built."""

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _replace(self, **changes: Any) -> Self:
        """A copy with changes that are known to be valid."""
        copy = object.__new__(type(self))
        copy._set(**{field.name: getattr(self, field.name) for field in fields(self)} | changes)
        return copy

    def _tensors(self) -> dict[str, Tensor]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    @property
    def requires_grad(self) -> bool:
        return any(map(tracing.requires_grad, self._tensors().values()))

    def to(self, device: torch.device | str, *, non_blocking: bool = False) -> Self:
        """The same values on another device, still float64."""
        target, tensors = torch.device(device), self._tensors().items()
        return self._replace(**{n: t.to(target, non_blocking=non_blocking) for n, t in tensors})

    def detach(self) -> Self:
        return self._replace(
            **{name: tensor.detach().clone() for name, tensor in self._tensors().items()}
        )

    @classmethod
    def stack(cls, values: Sequence[Self]) -> Self:
        """One batch from several values, along a new first dimension. A `DataLoader` calls this."""
        if not len(values):
            raise ValueError(f"values must hold at least one {cls.__name__}")
        first, stacked = values[0], {}
        for field in fields(cls):
            parts = [value._core(field.name) for value in values]
            kinds = {tuple(part.shape) if isinstance(part, Tensor) else part for part in parts}
            if len(kinds) > 1:
                raise ValueError(f"cannot stack values whose {field.name} differs in size: {kinds}")
            if isinstance(parts[0], Tensor):
                stacked[field.name] = torch.stack(parts)
        return first._replace(**stacked)

    def _core(self, name: str) -> Any:
        """A field, expanded to its full shape if it is a tensor."""
        raise NotImplementedError


default_collate_fn_map[Value] = lambda batch, **_: type(batch[0]).stack(batch)

"""Compiled kernels on disk.

Numba's own cache misses a change to a helper or a constant in another file, and its shared index can hand one
process the code that another compiled for other argument types. Storm starts many processes at once, so here each
signature has its own file, stamped with everything that the kernel reads.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import EnumMeta
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

before_compiling: list[Callable[[], None]] = []
"""Called, and then forgotten, when a kernel is not in the cache."""


def _code_parts(code: CodeType, scope: dict[str, Any]) -> Iterator[bytes]:
    yield code.co_code + repr(code.co_names).encode()
    for constant in code.co_consts:
        yield from _code_parts(constant, scope) if isinstance(constant, CodeType) else [repr(constant).encode()]
    values = [scope[name] for name in code.co_names if name in scope]
    ours = [vars(v) for v in values if isinstance(v, ModuleType) and v.__name__.startswith("stormsift")]
    for value in values + [module[name] for module in ours for name in code.co_names if name in module]:
        yield _describe(value)


def _describe(value: Any) -> bytes:
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    if isinstance(value, FunctionType):
        return _fingerprint(value) if value.__module__.startswith("stormsift") else b""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, EnumMeta):
        return repr(value.__members__).encode()
    if isinstance(value, int | float | str | bytes | tuple | np.generic | np.dtype):
        return repr(value).encode()
    return repr(getattr(value, "_fields", "")).encode()


_entered: set[FunctionType] = set()


@cache
def _fingerprint(function: FunctionType) -> bytes:
    """A digest of the function, and of the helpers and constants that it reaches."""
    if function in _entered:  # recursion
        return b""
    _entered.add(function)
    enclosed = [_describe(cell.cell_contents) for cell in function.__closure__ or ()]
    parts = [*_code_parts(function.__code__, function.__globals__), *enclosed, repr(function.__defaults__).encode()]
    return hashlib.sha256(b"\0".join(parts)).digest()


class KernelCache(FunctionCache):  # type: ignore[misc]
    def _file(self, signature: Any, codegen: Any) -> Path:
        target = repr((signature, codegen.magic_tuple(), numba.__version__, sys.version_info[:2]))
        name = f"{self._py_func.__module__}.{self._py_func.__name__}"
        return Path(self.cache_path) / f"{name}-{hashlib.sha256(target.encode()).hexdigest()[:16]}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        stamp = _fingerprint(self._py_func)
        with suppress(OSError):
            content = self._file(signature, context.codegen()).read_bytes()
            if content.startswith(stamp):
                # Numba would first load its whole compiler, which takes longer than a small run.
                rtsys.initialize(context)
                return self._impl.rebuild(context, pickle.loads(content[len(stamp) :]))
        while before_compiling:
            before_compiling.pop()()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._impl.check_cachable(compiled):
            file = self._file(signature, compiled.codegen)
            draft = file.with_suffix(f".{uuid.uuid4().hex}")
            with suppress(OSError):  # a full disk only costs another compilation
                draft.write_bytes(_fingerprint(self._py_func) + dumps(self._impl.reduce(compiled)))
                draft.replace(file)

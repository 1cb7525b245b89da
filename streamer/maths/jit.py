"""Decorators that compile functions with Numba on their first call, and cache the machine code on disk.

In compiled code, division by zero gives infinity or NaN, and indices are not checked unless NUMBA_BOUNDSCHECK=1. Numba
recompiles for each new type or memory layout of an argument, which would stall a service, so callers must always pass
the same ones.

No other module uses Numba's internals: the cache classes with `_cache`, `_cache_file`, `_impl`, `_impl_class`,
`_load_overload`, `_locator_classes` and `_source_stamp`; `rtsys`; and the options `_nrt`, `no_cfunc_wrapper` and
`no_cpython_wrapper`. tests/maths/test_jit.py covers each, and pyproject.toml caps the version.

Importing this module also raises glibc's mmap threshold: see `_raise_mmap_threshold`.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile, InTreeCacheLocator
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_PACKAGES = "maths", "model", "site", "tracking", "engine"
"""The packages from which a kernel may use constants and inlined functions."""
PRECOMPILED_DIRECTORY = Path(__file__).parents[1] / "precompiled"
"""Machine code from the time of installation: see `tools/precompile.py`. It is tried before the cache."""
_MMAP_THRESHOLD_BYTES = 16 << 20


def _raise_mmap_threshold() -> None:
    """Allocate and free one large block, which makes glibc raise its dynamic mmap threshold to that size.

    glibc then retains smaller blocks for reuse. Otherwise the temporary arrays of each tile are returned to the
    operating system and page-faulted in again, which costs a tenth of a batch's time.
    """
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)


_raise_mmap_threshold()


def compiled(kernel: Function) -> Function:
    """Compile a kernel: a function that is called from Python. It releases the GIL while it runs."""
    dispatcher = njit(nogil=True, **_OPTIONS)(kernel)
    # A function without a source file has no cache.
    with suppress(RuntimeError):
        function_cache = dispatcher._cache = _KernelCache(kernel)
        name, source_hash = function_cache._impl.filename_base, _compute_source_hash(kernel.__code__.co_filename)
        function_cache._cache_file = cache_file = _FaultTolerantCacheFile(function_cache.cache_path, name, source_hash)
        if PRECOMPILED_DIRECTORY.is_dir() and not config.BOUNDSCHECK:
            cache_file.precompiled = _FaultTolerantCacheFile(str(PRECOMPILED_DIRECTORY), name, source_hash)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a function that is inlined into kernels.

    It cannot allocate arrays, because reference counting is disabled: that can make a kernel ten times slower.
    """
    return cast(Function, njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


class _ReadOnlyLocator(InTreeCacheLocator):  # type: ignore[misc]
    """The last resort. Numba would have no cache without a writable directory, and so miss the precompiled code."""

    def ensure_cache_path(self) -> None:
        pass


class _KernelCacheImpl(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*CompileResultCacheImpl._locator_classes, _ReadOnlyLocator)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _KernelCacheImpl

    def load_overload(self, sig: object, target_context: object) -> object:
        """Initialize only Numba's runtime. Numba's own method also imports all that compilation needs, in 0.4 s."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


class _FaultTolerantCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """Cache files that tolerate I/O errors.

    Numba's own class raises on a corrupt file or a full disk, and after a full disk it can load outdated code.
    """

    precompiled: "_FaultTolerantCacheFile | None" = None

    def load(self, key: object) -> object:
        if self.precompiled and (precompiled_code := self.precompiled.load(key)) is not None:
            return precompiled_code
        try:
            stamp_and_key, code = super().load(key) or (None, None)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None
        return code if stamp_and_key == (self._source_stamp, key) else None

    def save(self, key: object, code: object) -> None:
        with suppress(Exception):
            super().save(key, ((self._source_stamp, key), code))


def _compute_source_hash(file: str) -> bytes:
    """Hash the package of `file` and _KERNEL_PACKAGES. Numba checks only a kernel's own file, but inlines others."""
    package_hashes = (_hash_files(Path(__file__).parents[1] / name, "**/*.py") for name in _KERNEL_PACKAGES)
    return hashlib.sha256(_hash_files(Path(file).parent, "*.py") + b"".join(package_hashes)).digest()


@cache
def _hash_files(directory: Path, pattern: str) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(directory.glob(pattern))))).digest()

"""A kernel's result must match its source, whatever the state of the disk cache."""

import errno
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile
from numba.core.errors import NumbaError

from streamer.maths import jit as module
from streamer.maths.jit import compiled, inlined


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return a function that loads the kernel as a new process would, from a source that multiplies by `factor`."""
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path / "kept"))
    (tmp_path / "loops.py").write_text("def times(x): return FACTOR * x")

    def kernel(factor):
        monkeypatch.setattr(module, "_compute_source_hash", lambda file: factor)
        return compiled(runpy.run_path(str(tmp_path / "loops.py"), {"FACTOR": factor}, "__main__")["times"])

    return kernel


def is_cached(kernel):
    return kernel(1.0) == 2 and bool(kernel.stats.cache_hits)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("size", [0, 100])
def test_a_damaged_file_is_replaced(start, tmp_path, ending, size):
    assert [is_cached(start(2)), is_cached(start(2))] == [False, True]
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:size])
    assert [is_cached(start(2)), is_cached(start(2))] == [False, True]


def test_precompiled_code_is_used_where_no_cache_can_be_written(start, tmp_path, monkeypatch):
    def raise_read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    assert not is_cached(start(2))
    (directory,) = (tmp_path / "kept").iterdir()
    monkeypatch.setattr(module, "PRECOMPILED_DIRECTORY", directory.rename(tmp_path / "precompiled"))
    monkeypatch.setattr("os.makedirs", raise_read_only)
    monkeypatch.setattr("numba.config.BOUNDSCHECK", None)
    assert is_cached(start(2))
    assert start(3)(1.0) == 3


def test_an_upgrade_on_a_full_disk_never_runs_the_old_code(start, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert start(2)(1.0) == 2
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", raise_disk_full)
    assert [start(3)(1.0), start(3)(1.0)] == [3, 3]


def test_an_edition_covers_the_files_that_loops_take_constants_from(monkeypatch):
    before = module._compute_source_hash(__file__)
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_bytes(path) + b"#" * (path.name == "decision_rule.py"))
    monkeypatch.setattr(module, "_hash_files", module._hash_files.__wrapped__)
    assert module._compute_source_hash(__file__) != before


def test_a_cached_kernel_allocates_without_the_compilers_imports(tmp_path):
    (script := tmp_path / "kernel.py").write_text(
        "import sys, numpy as np\n"
        "from streamer.maths.jit import compiled\n"
        "@compiled\n"
        "def allocate(size): return np.ones(size)\n"
        "print(allocate(2).sum(), 'numba.np.linalg' in sys.modules)"
    )
    outputs = [subprocess.check_output([sys.executable, script], text=True).strip() for _ in range(2)]
    assert outputs == ["2.0 True", "2.0 False"]


def test_a_loop_runs_where_it_cannot_be_kept_on_disk():
    names = {}
    exec(compile("def twice(x): return 2 * x", "/nowhere/loops.py", "exec"), names)
    assert compiled(names["twice"])(2.5) == 5


def test_inlined_function_cannot_allocate():
    """Covers Numba's `_nrt` option."""
    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        inlined(lambda size: np.empty(size)[0]).compile("(int64,)")


def test_unused_wrappers_are_not_generated():
    """Covers Numba's `no_cfunc_wrapper` and `no_cpython_wrapper` options, which save compilation time."""
    function = inlined(lambda x: 2 * x)
    function.compile("(float64,)")
    (result,) = function.overloads.values()
    code = result.library.get_llvm_str()
    assert result.fndesc.llvm_func_name in code
    assert result.fndesc.llvm_cfunc_wrapper_name not in code
    assert result.fndesc.llvm_cpython_wrapper_name not in code

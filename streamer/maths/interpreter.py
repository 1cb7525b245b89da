"""The kernel that interprets a `Tracer`'s bytecode on a workspace: one row per scalar, and one column per case.

A step writes consecutive rows, starting at `out`. For each it reads the operand rows `a` and `b`, which advance along
the step's axes by their strides, the last axis fastest. A reduction reads the workspace only at `a`: its `b` is a row
index in a sparse (CSR) matrix, whose column indices are offsets from `a`. The innermost loops run over the cases, so
that they are vectorised. Row 0 contains ones.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.maths.array_types import Floats, Records
from streamer.maths.jit import compiled, inlined

Offsets = NDArray[np.uint32]
Row = np.uintp
"""A row index. It is unsigned, so that Numba omits the check for a negative index."""


class Op(IntEnum):
    """The opcodes. Those before DOT are reductions, and those after it are elementwise."""

    WEIGHTED_SUM = 0
    PRODUCT = 1
    REDUCE_MIN = 2
    REDUCE_MAX = 3
    DOT = 4
    """The sum of products at pairs of offsets."""
    ADD = 5
    SUBTRACT = 6
    DIVIDE = 7
    MAXIMUM = 8
    GREATER_EQUAL = 9
    ROUND = 10
    """Round a to the nearest multiple of 1 / b."""
    POWER = 11


STEP = np.dtype([(name, np.intp) for name in ("op", "out", "rows", "a", "b", "axis", "axes_end", "pair", "pairs_end")])
AXIS = np.dtype([(name, np.intp) for name in ("size", "a_stride", "b_stride")])


class Bytecode(NamedTuple):
    """The steps to execute (dtype STEP), and the arrays that they index."""

    steps: Records
    axes: Records
    pairs: Offsets
    bounds: Offsets
    """The start of each sparse matrix row in `offsets` and `weights`."""
    offsets: Offsets
    weights: Floats


def allocate_workspaces(count: int, row_count: int, case_count: int) -> Floats:
    """Return uninitialised workspaces with shape (count, row_count, case_count).

    If `case_count` is a multiple of 8, the rows are aligned to 64-byte cache lines, which makes a run 1.5 times as
    fast.
    """
    if case_count % 8:
        return np.empty((count, row_count, case_count))
    memory = np.empty(count * row_count * case_count + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + count * row_count * case_count].reshape(count, row_count, case_count)


@compiled
def run_bytecode(code: Bytecode, workspace: Floats) -> None:
    """Execute `code` in place on `workspace`, which has shape (row_count, case_count)."""
    steps, axes, pairs, bounds, offsets, weights = code
    case_count = workspace.shape[1]
    axis_indices = np.zeros(64, np.intp)
    for i in range(case_count):
        workspace[0, i] = 1.0
    for step in steps:
        op, a, b, first_axis, last_axis = step.op, step.a, step.b, step.axis, step.axes_end - 1
        for row in range(step.out, step.out + step.rows):
            out, x, y = Row(row), Row(a), Row(b)
            if op == Op.WEIGHTED_SUM:
                _run_weighted_sum(workspace, out, x, offsets, weights, int(bounds[b]), int(bounds[b + 1]))
            elif op == Op.DOT:
                _run_dot(workspace, out, x, y, pairs, step.pair, step.pairs_end)
            elif op == Op.PRODUCT or op == Op.REDUCE_MIN or op == Op.REDUCE_MAX:
                _run_reduction(op, workspace, out, x, offsets, int(bounds[b]), int(bounds[b + 1]))
            elif op == Op.POWER:
                for i in range(case_count):
                    workspace[out, i] = workspace[x, i] ** workspace[y, i]
            else:
                _run_elementwise(op, workspace, out, x, y)
            for k in range(last_axis, first_axis - 1, -1):
                axis = axes[k]
                axis_indices[k - first_axis] += 1
                a, b = a + axis.a_stride, b + axis.b_stride
                if axis_indices[k - first_axis] < axis.size:
                    break
                axis_indices[k - first_axis] = 0
                a, b = a - axis.size * axis.a_stride, b - axis.size * axis.b_stride


@inlined
def _run_weighted_sum(
    workspace: Floats, out: Row, a: Row, offsets: Offsets, weights: Floats, first: int, end: int
) -> None:
    p, weight = (a + offsets[first], weights[first]) if first < end else (Row(0), 0.0)
    for i in range(workspace.shape[1]):
        workspace[out, i] = weight * workspace[p, i]
    # Unrolling by four terms saves three of every four passes over the output row.
    unrolled_end = first + 1 + max(end - first - 1, 0) // 4 * 4
    for k in range(first + 1, unrolled_end, 4):
        p, q, r, s = a + offsets[k], a + offsets[k + 1], a + offsets[k + 2], a + offsets[k + 3]
        wp, wq, wr, ws = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(workspace.shape[1]):
            workspace[out, i] += (
                wp * workspace[p, i] + wq * workspace[q, i] + wr * workspace[r, i] + ws * workspace[s, i]
            )
    for k in range(unrolled_end, end):
        p, weight = a + offsets[k], weights[k]
        for i in range(workspace.shape[1]):
            workspace[out, i] += weight * workspace[p, i]


@inlined
def _run_dot(workspace: Floats, out: Row, a: Row, b: Row, pairs: Offsets, first: int, end: int) -> None:
    p, q = a + pairs[first, 0], b + pairs[first, 1]
    for i in range(workspace.shape[1]):
        workspace[out, i] = workspace[p, i] * workspace[q, i]
    for k in range(first + 1, end):
        p, q = a + pairs[k, 0], b + pairs[k, 1]
        for i in range(workspace.shape[1]):
            workspace[out, i] += workspace[p, i] * workspace[q, i]


@inlined
def _run_reduction(op: int, workspace: Floats, out: Row, a: Row, offsets: Offsets, first: int, end: int) -> None:
    """Write the product, minimum or maximum of some rows, whose values must be in [0, 1]."""
    for i in range(workspace.shape[1]):
        workspace[out, i] = 0.0 if op == Op.REDUCE_MAX else 1.0
    for k in range(first, end):
        p = a + offsets[k]
        for i in range(workspace.shape[1]):
            x, y = workspace[out, i], workspace[p, i]
            workspace[out, i] = x * y if op == Op.PRODUCT else min(x, y) if op == Op.REDUCE_MIN else max(x, y)


@inlined
def _run_elementwise(op: int, workspace: Floats, out: Row, a: Row, b: Row) -> None:
    for i in range(workspace.shape[1]):
        x, y = workspace[a, i], workspace[b, i]
        if op == Op.ADD:
            x += y
        elif op == Op.SUBTRACT:
            x -= y
        elif op == Op.DIVIDE:
            x /= y
        elif op == Op.MAXIMUM:
            x = max(x, y)
        elif op == Op.GREATER_EQUAL:
            x = 1.0 if x >= y else 0.0
        else:
            x = np.rint(x * y) / y
        workspace[out, i] = x

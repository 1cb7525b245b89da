import numpy as np
import pytest

from streamer.maths import interpreter
from streamer.maths.interpreter import Op
from streamer.maths.tracer import Tracer

PAIRWISE = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MAXIMUM: np.maximum,
    Op.GREATER_EQUAL: lambda x, y: (x >= y) * 1.0,
}


def generate_operation(rng, expressions):
    """Apply a random operation to earlier expressions. Return it traced and from NumPy, with the case axis last."""
    (a, x), (b, y) = (expressions[k] for k in rng.integers(len(expressions), size=2))
    matrix = rng.random((4, 4)) * (rng.random((4, 4)) < 0.6)
    used = (matrix > 0)[:, :, None, None]
    match rng.integers(8):
        case 0:
            op = list(PAIRWISE)[rng.integers(len(PAIRWISE))]
            return a.apply_elementwise(op, b[2]), PAIRWISE[op](x, y[2])
        case 1:
            return matrix @ a, np.einsum("ij,jkn->ikn", matrix, x)
        case 2:
            return a.permute_axes([1, 0]) * b, x.transpose(1, 0, 2) * y
        case 3:
            return a.permute_axes([0, None, 1]).dot(b, summed=1) / 4, np.einsum("ikn,jkn->ijn", x, y) / 4
        case 4:
            return a.reduce_by_matrix(Op.PRODUCT, matrix), np.where(used, x, 1).prod(axis=1)
        case 5:
            return a.reduce_by_matrix(Op.REDUCE_MIN, matrix), np.where(used, x, 1).min(axis=1, initial=1)
        case 6:
            return a.reduce_by_matrix(Op.REDUCE_MAX, matrix), np.where(used, x, 0).max(axis=1, initial=0)
    stack = rng.random((4, 4, 4))
    return a.reduce_by_matrix(Op.WEIGHTED_SUM, stack, shared=1) / 4, np.einsum("sij,sjn->sin", stack, x) / 4


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_match_numpy_while_rows_are_reused(seed):
    rng, program = np.random.default_rng(seed), Tracer()
    cases = [1, 7, 64, 203][seed % 4]
    operands = [(program.create_pinned(4, 4), rng.random((4, 4, cases))) for _ in range(2)]
    expressions = list(operands)
    for _ in range(30):
        expressions.append(generate_operation(rng, expressions[-4:]))
    checked_outputs = [(values.pin_rows(), expected) for values, expected in expressions[5::9]]
    code = program.build_bytecode()
    (workspace,) = interpreter.allocate_workspaces(1, program.row_count, cases)
    workspace[:] = np.nan
    for values, numbers in operands:
        workspace[values.rows] = numbers.reshape(-1, cases)
    interpreter.run_bytecode(code, workspace)
    for values, expected in checked_outputs:
        assert workspace[values.rows] == pytest.approx(expected.reshape(-1, cases), rel=1e-9, abs=1e-12)
    assert program.row_count < 16 * 16

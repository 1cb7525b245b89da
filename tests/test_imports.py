"""Tests and benchmarks share code through support/, and no module imports a test module."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN_IMPORT_PATTERNS = {
    "tests": r"benchmarks\b|tests\b.*\.test_",
    "benchmarks": r"tests\b",
    "support": r"(tests|benchmarks)\b",
}


def iterate_imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


@pytest.mark.parametrize("package", FORBIDDEN_IMPORT_PATTERNS)
def test_no_forbidden_imports(package):
    violations = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in (ROOT / package).rglob("*.py")
        for name in iterate_imported_names(path)
        if re.match(FORBIDDEN_IMPORT_PATTERNS[package], name)
    ]
    assert not violations

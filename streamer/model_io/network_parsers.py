"""Parses BIF, XMLBIF and XDSL with pgmpy's readers, and NET, most of which pgmpy's reader rejects, directly.

Each reader expects the layout of its own writer, so the text is first normalised to that layout. The readers reshape
tables without validation, so a malformed table would shift numbers or fail without naming the node. Tables therefore
stay flat lists here.

Undocumented uses of pgmpy, all in this module: `BIFReader.get_probability_grammar`, and overrides of the readers'
`get_values`. tests/model_io/test_network_conversion.py covers each, and pyproject.toml caps the
version.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, product, zip_longest
from typing import Any, NamedTuple
from xml.etree import ElementTree

from streamer.errors import InputError, format_unknown_name, format_value

_BIN_PATTERN = re.compile(r"[(\[] ?[-+]?(?:[\d.][-+.\w]*|inf\w*) ?, ?[-+]?(?:[\d.][-+.\w]*|inf\w*) ?[)\]]", re.I)
"""A state that is an interval, as pandas and R name bins: (0, 5] or [0,5]."""
_ROW_TAIL = re.compile(r"\s*[\d.]")
"""The start of the probabilities that follow a BIF row's parent states."""


class ParsedNetwork(NamedTuple):
    """The states, parents and tables of a network, each by node name."""

    states: Mapping[str, list[str]]
    parents: Mapping[str, Sequence[str]]
    tables: Mapping[str, list[str]]
    """The numbers as unparsed tokens. The node's own state changes fastest, and then the last parent's."""


def _check_names(nodes: Sequence[Any], table_nodes: Sequence[Any] = ()) -> None:
    for names, message in ((nodes, "is defined twice; rename one"), (table_nodes, "has two tables; remove one")):
        for name, count in Counter(names).items():
            if count > 1:
                raise InputError(f"node {format_value(name)} {message}")
    if unknown_nodes := set(table_nodes) - set(nodes):
        raise InputError(f"there is a table for an {format_unknown_name('node', unknown_nodes.pop(), nodes)}")


def _build_node_type_error(name: str | None, kind: str) -> InputError:
    return InputError(f"{format_value(name)} is a {kind} node; only discrete chance nodes can be imported")


def _parse_bif(pgmpy: Any, text: str) -> ParsedNetwork:
    text = re.sub(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', lambda match: match[1] or " ", text, flags=re.S)
    text = re.sub(r'(\]\s*\{[^{}]*\})|(?<=[{;])\s*property\s(?:"[^"]*"|[^;"])*;', r"\1", text)  # keeps state lists
    # An interval contains a comma. Only declared states are replaced: (0, 1) may also be a row's parent states.
    declared_states = " ".join(re.findall(r"\]\s*\{([^{}]*)\}", text))
    bins = {name: f"bin__{index}" for index, name in enumerate(dict.fromkeys(_BIN_PATTERN.findall(declared_states)))}

    def replace_bin(match: re.Match[str]) -> str:
        is_row_key = match[0].startswith("(") and match[0].endswith(")") and _ROW_TAIL.match(text, match.end())
        return match[0] if is_row_key else bins.get(match[0], match[0])

    text = " ".join(_BIN_PATTERN.sub(replace_bin, text).replace('"', " ").split())
    variables = re.findall(r"\bvariable ([^{};]*?) ?\{ ?type (\w+)([^{}]*(?:\{[^{}]*\})?)", text)
    tables = re.findall(r"\bprobability ?\(([^{}]*)\) ?\{([^{}]*)\}", text)
    for name, kind, _ in variables:
        if kind != "discrete":
            raise _build_node_type_error(name, kind)
    _check_names([name.lower() for name, _, _ in variables])  # pgmpy ignores letter case
    blocks = [f"variable {name} {{ type discrete {states}; }}\n" for name, _, states in variables]
    blocks += [f"probability ({heading}) {{\n}}\n" for heading, _ in tables]
    try:
        reader = pgmpy.BIFReader(string="".join(blocks))
    except KeyError as error:
        nodes = [name for name, _, _ in variables]
        raise InputError(f"a table's heading has an {format_unknown_name('node', error.args[0], nodes)}") from None
    states, parents = reader.variable_states, reader.variable_parents
    if len(tables) != len(parents):
        heading, _ = Counter(heading.partition("|")[0].strip() for heading, _ in tables).most_common()[0]
        raise InputError(f"node {format_value(heading)} has two tables; remove one")
    _, grammar = reader.get_probability_grammar()
    numbers = {}
    for node, (_, body) in zip(parents, tables, strict=True):
        try:
            numbers[node] = _parse_bif_table(
                grammar, body, len(states[node]), [states[parent] for parent in parents[node]]
            )
        except InputError as error:
            raise InputError(f"node {format_value(node)}: {error}") from None
    bins_by_placeholder = {token: name for name, token in bins.items()}
    return ParsedNetwork(
        {node: [bins_by_placeholder.get(token, token) for token in tokens] for node, tokens in states.items()},
        parents,
        numbers,
    )


def _parse_bif_table(grammar: Any, body: str, state_count: int, parents: list[list[str]]) -> list[str]:
    if re.search(r"(^|;) ?default ", body):
        raise InputError("a 'default' row is not read; list every row, or save the network as XMLBIF")
    rows: list[list[str]] = grammar.search_string(body).as_list()
    if body.lstrip().startswith("table"):  # the node's own state changes slowest
        tokens, case_count = [token for row in rows for token in row], math.prod(map(len, parents))
        return [token for case in range(case_count) for token in tokens[case::case_count]]
    by_case: dict[tuple[str, ...], list[str]] = {}
    for row in rows:
        if len(parents) > 1 and row[0] not in parents[0]:  # commas are optional
            row[:1] = row[0].split()
        case, tokens = tuple(row[: len(parents)]), row[len(parents) :]
        for state, known_states in zip(case, parents, strict=False):
            if state not in known_states:
                raise InputError(f"row {format_value(case)}: {format_unknown_name('state', state, known_states)}")
        if case in by_case:
            raise InputError(f"row {format_value(case)} is defined twice; remove one")
        if len(tokens) != state_count:
            raise InputError(f"row {format_value(case)} has {len(tokens)} probabilities; it needs {state_count}")
        by_case[case] = tokens
    try:
        return [token for case in product(*parents) for token in by_case[case]]
    except KeyError as error:
        raise InputError(f"there is no row {format_value(error.args[0])}; add it") from None


def _parse_net(_: Any, text: str) -> ParsedNetwork:
    quoted: list[str] = []

    def replace_with_placeholder(match: re.Match[str]) -> str:
        if match[1] is None:
            return " "
        quoted.append(match[1])
        return f' "{len(quoted) - 1}" '

    # Comments and quoted text may contain keywords and brackets.
    text = re.sub(r'"((?:[^"\\]|\\.)*)"|(?:%|//)[^\n]*|/\*(?s:.*?)\*/', replace_with_placeholder, text)
    if unsupported_node := re.search(
        r"\b(continuous|decision|utility|function|instance)\s+(?:node\s+)?([-.\w]+)\s*[{:]", text
    ):
        raise _build_node_type_error(unsupported_node[2], unsupported_node[1])
    text = " ".join(text.split())
    nodes = re.findall(r"\bnode ([^ {}]+) ?\{([^{}]*)", text)
    tables = re.findall(r"\bpotential ?\( ?([^ |)]+)([^{})]*)\) ?\{([^{}]*)", text)
    _check_names([name for name, _ in nodes], [name for name, _, _ in tables])
    return ParsedNetwork(
        {name: _parse_net_states(name, body, quoted) for name, body in nodes},
        {name: re.findall(r"[^ |,]+", parents) for name, parents, _ in tables},
        {name: re.findall(r"[^ (),]+", _get_net_attribute(body, "data")) for name, _, body in tables},
    )


def _get_net_attribute(body: str, name: str) -> str:
    """Return the value of attribute `name` in the `body` of a node or potential, or "" if it is absent."""
    match = re.search(rf"(?:^|;) ?{name} ?= ?([^;]*)", body)
    return match[1].strip() if match else ""


def _parse_net_states(name: str, body: str, quoted: list[str]) -> list[str]:
    """Return a node's state names. A numbered or interval node may omit them, and is then named by `state_values`."""
    tokens = re.findall(rf"{_BIN_PATTERN.pattern}|[^ ,]+", _get_net_attribute(body, "states")[1:-1], re.I)
    labels = [quoted[int(token.strip('"'))] if '"' in token else token for token in tokens]
    values = re.findall(r"[^ (),]+", _get_net_attribute(body, "state_values"))
    if _get_net_attribute(body, "subtype") == "interval":
        values = [f"[{low}, {high})" for low, high in pairwise(values)]
    if labels and all(labels):
        return labels
    if not labels and not values:
        raise InputError(f"node {format_value(name)} has no `states`; list them")
    if labels and len(labels) != len(values):
        raise InputError(
            f"node {format_value(name)} has an unnamed state, and `state_values` for {len(values)} of its"
            f" {len(labels)} states; name every state"
        )
    return [label or value for label, value in zip_longest(labels, values)]


def _parse_xml(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text:
        raise InputError("the file defines XML entities, which no network needs; remove them")
    root = ElementTree.fromstring(text)
    for element in root.iter():
        element.text = " ".join((element.text or "").split())
    return root


def _read_xml(reader_class: Any, root: ElementTree.Element, tables: Mapping[Any, str]) -> ParsedNetwork:
    class Reader(reader_class):  # type: ignore[misc]
        def get_values(self) -> dict[str, list[str]]:
            return {name: numbers.split() for name, numbers in tables.items()}

    reader = Reader(string=ElementTree.tostring(root, encoding="unicode"))
    return ParsedNetwork(reader.variable_states, reader.variable_parents, reader.variable_CPD)


def _parse_xmlbif(pgmpy: Any, text: str) -> ParsedNetwork:
    root = _parse_xml(text)
    variables, definitions = list(root.iter("VARIABLE")), list(root.iter("DEFINITION"))
    for variable in variables:
        if (kind := variable.get("TYPE", "nature")) not in ("nature", "discrete"):
            raise _build_node_type_error(variable.findtext("NAME"), kind)
    _check_names(
        [element.findtext("NAME", "") for element in variables], [element.findtext("FOR") for element in definitions]
    )
    tables = {element.findtext("FOR"): element.findtext("TABLE", "") for element in definitions}
    return _read_xml(pgmpy.XMLBIFReader, root, tables)


def _parse_xdsl(pgmpy: Any, text: str) -> ParsedNetwork:
    root = _parse_xml(text)
    if root.find("dynamic") is not None:
        raise InputError("the network is dynamic; unroll it in GeNIe first")
    nodes, tables = root.findall("nodes/*"), {}
    _check_names([node.get("id") for node in nodes])
    for node in nodes:
        if node.tag == "cpt":
            tables[node.get("id")] = node.findtext("probabilities", "")
        elif node.tag == "deterministic":
            states = [state.get("id") for state in node.iterfind("state")]
            results = node.findtext("resultingstates", "").split()
            tables[node.get("id")] = " ".join("1" if result == state else "0" for result in results for state in states)
            node.tag = "cpt"
        else:  # pgmpy would drop it silently
            raise InputError(
                f"{format_value(node.get('id'))} is a {node.tag} node; make it a general chance node, or remove it"
            )
    if _has_reversed_parent_order(root):
        for parents in root.iterfind("nodes/*/parents"):
            parents.text = " ".join(reversed((parents.text or "").split()))
    return _read_xml(pgmpy.XDSLReader, root, tables)


def _has_reversed_parent_order(root: ElementTree.Element) -> bool:
    """Detect XDSL written by pyAgrum, whose parent order is the reverse of GeNIe's. A later release may fix that."""
    for genie in root.iterfind("extensions/genie"):
        if version := re.match(r"aGrUM (\d+)\.(\d+)", genie.get("app", "")):
            if (int(version[1]), int(version[2])) > (3, 3):
                raise InputError(f"the order of parents in XDSL from {version[0]} is not known; save it as BIF instead")
            return True
    return False


FORMATS: dict[str, tuple[str, Callable[[Any, str], ParsedNetwork]]] = {
    "XDSL": (r"<smile\b", _parse_xdsl),
    "XMLBIF": (r"<BIF\b", _parse_xmlbif),
    "NET": (r"\b(states|state_values)\s*=\s*\(", _parse_net),
    "BIF": (r"\btype\s+discrete\b", _parse_bif),
}
"""By format: the pattern that detects it, and its parser, which takes `pgmpy.readwrite` and the text."""

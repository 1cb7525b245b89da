"""Converts other tools' Bayesian networks to models, and a model's to XMLBIF. network_parsers.py parses them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from streamer.errors import InputError, create_missing_extra_error, format_unknown_name, format_value
from streamer.maths.array_types import Floats
from streamer.model.model import Model
from streamer.model.schema.model import FORMAT_VERSION
from streamer.model_io.network_parsers import FORMATS, ParsedNetwork
from streamer.model_io.yaml_writer import format_model_yaml
from streamer.readers.input_file import InputFile

MAX_CHARACTERS = 32_000_000


@dataclass(frozen=True)
class Node:
    states: list[str]
    parents: list[str]
    rows: Floats
    """Shape (parent_configuration_count, state_count), with the last parent changing fastest."""


Network = dict[str, Node]


def read_network(path: str | Path) -> Network:
    """Read the discrete network in the file at `path`. The format is detected from the content."""
    with InputFile(path) as file:
        text = file.text.read(MAX_CHARACTERS + 1).lstrip("\ufeff \t\n")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: over {MAX_CHARACTERS:,} characters, which is too large for exact inference")
    format_name = next((format_name for format_name, (pattern, _) in FORMATS.items() if re.search(pattern, text)), None)
    if format_name is None:
        raise InputError(f"{path}: not a BIF, XMLBIF, XDSL or NET network; save it in one of these formats")
    try:
        from pgmpy import readwrite
    except ImportError:
        raise create_missing_extra_error("import", "networks") from None
    try:
        return _build_network(FORMATS[format_name][1](readwrite, text))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ElementTree.ParseError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(f"{path}: not readable as {format_name} ({error}); check that its own tool opens it") from None


def format_network_as_model(network: Network, name: str, outputs: Sequence[str] = ()) -> str:
    """Return a model file in which each node has an input of the same name, so that a reading can observe it."""
    for output in outputs:
        if output not in network:
            raise InputError(format_unknown_name("node", output, network))
    nodes = {
        name: {"parents": list(node.parents), "rows": node.rows.tolist()}
        if node.parents
        else {"prior": node.rows[0].tolist()}
        for name, node in network.items()
    }
    document = {
        "format": FORMAT_VERSION,
        "name": name,
        "outputs": list(outputs or network),
        "inputs": {name: {"states": list(node.states)} for name, node in network.items()},
        "bayesian": nodes,
    }
    return format_model_yaml(document)


def extract_network(model: Model, stage: str | None = None) -> Network:
    """Return the Bayesian nodes of `model`, with the tables that they have in `stage`."""
    nodes = model.stage_networks[model.get_stage_index(stage)].nodes
    if not nodes:
        raise InputError(f"{model.name} has no Bayesian nodes, and no network format holds belief tables")
    return {
        name: Node(list(node.states), list(node.parents), np.asarray(node.table).reshape(-1, len(node.states)))
        for name, node in nodes.items()
    }


def format_xmlbif(network: Network, name: str) -> str:
    """Return XMLBIF 0.3. pgmpy's writer would rename states such as `<5`, and pyAgrum's would round to six digits."""

    def add_elements(parent: ElementTree.Element, tag: str, *texts: str) -> None:
        for text in texts:
            ElementTree.SubElement(parent, tag).text = text

    root = ElementTree.Element("BIF", VERSION="0.3")
    body = ElementTree.SubElement(root, "NETWORK")
    add_elements(body, "NAME", name)
    for key, node in network.items():
        variable = ElementTree.SubElement(body, "VARIABLE", TYPE="nature")
        add_elements(variable, "NAME", key)
        add_elements(variable, "OUTCOME", *node.states)
    for key, node in network.items():
        definition = ElementTree.SubElement(body, "DEFINITION")
        add_elements(definition, "FOR", key)
        add_elements(definition, "GIVEN", *node.parents)
        add_elements(definition, "TABLE", " ".join(map(repr, node.rows.ravel().tolist())))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _build_network(parsed_network: ParsedNetwork) -> Network:
    if not parsed_network.states:
        raise InputError("the network has no discrete nodes")
    network: Network = {}
    for name, states in parsed_network.states.items():
        if not (tokens := parsed_network.tables.get(name)):
            raise InputError(
                f"node {format_value(name)} has no probabilities; give it a table, or check whether the"
                " file is truncated"
            )
        parents = list(parsed_network.parents[name])
        for parent in parents:
            if parent not in parsed_network.states:
                raise InputError(
                    f"node {format_value(name)}: {format_unknown_name('parent', parent, parsed_network.states)}"
                )
        try:
            numbers = np.array(tokens, float)
        except ValueError as error:
            raise InputError(f"node {format_value(name)}: {error}; write each probability as a number") from None
        expected_count = len(states) * math.prod(len(parsed_network.states[parent]) for parent in parents)
        if len(numbers) != expected_count:
            raise InputError(f"node {format_value(name)} has {len(numbers)} probabilities; it needs {expected_count}")
        network[name] = Node(states, parents, numbers.reshape(-1, len(states)))
    return network

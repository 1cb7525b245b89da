"""Traversal of nested JSON values."""


def list_leaves(value):
    """Return the scalars in nested dicts and lists, depth first."""
    if isinstance(value, dict):
        return list_leaves(list(value.values()))
    return [leaf for child in value for leaf in list_leaves(child)] if isinstance(value, list) else [value]

"""Collects the models of edge_models.py and edge_ops.py by name."""

from functools import partial

EDGE_MODELS = {}


def edge(**variants):
    """Registers a function that returns a model's outputs, once for each named argument list."""

    def register(build):
        def model(*arguments):
            outputs = build(*arguments)
            first, *others = outputs if isinstance(outputs, tuple) else (outputs,)
            return first.to_bytes(*others)

        for suffix, arguments in (variants or {"": ()}).items():
            EDGE_MODELS[f"{build.__name__}_{suffix}".rstrip("_")] = partial(model, *arguments)
        return build

    return register


def each(*values):
    return {str(value).lower(): (value,) for value in values}

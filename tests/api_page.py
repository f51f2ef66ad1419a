"""Writes docs/api.md from the signatures and docstrings: python tests/api_page.py"""

import inspect
import re
from pathlib import Path

import nearkin as nk
import nearkin.distributed

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """# API reference

Every public name, made from its signature and the first paragraph of its docstring. `help(nk.Index)` and
the like describe each parameter. Estimators also have scikit-learn's `get_params`, `set_params` and `score`,
and all that can be [saved](saving.md) have `save(path)`."""


def _call(name, thing):
    signature = inspect.signature(thing)
    parameters = [
        own.replace(annotation=own.empty) for own in signature.parameters.values() if own.name != "self"
    ]
    return f"{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"


def _summary(thing):
    return re.sub(r"\s+", " ", (inspect.getdoc(thing) or "").split("\n\n")[0]).replace("``", "`")


def _members(kind):
    for name in sorted(
        {name for base in kind.__mro__ if "nearkin" in base.__module__ for name in vars(base)}
    ):
        member = inspect.getattr_static(kind, name)
        if name[0] == "_" or name in ("save", "fills") or re.fullmatch(r"set_\w+_request", name):
            continue
        if isinstance(member, property):
            yield ": ".join(filter(None, [f"- `{name}`", _summary(member)]))
        elif callable(member := getattr(kind, name)):
            yield ": ".join(filter(None, [f"- `{_call(name, member)}`", _summary(member)]))


def _entries(module):
    yield f"## {module.__name__}"
    for name in sorted(module.__all__, key=str.lower):
        thing = getattr(module, name)
        if isinstance(thing, dict):
            yield f"### {name}\n\nFor each algorithm, the metrics that it serves with no full scan."
        elif callable(thing):
            is_error = isinstance(thing, type) and issubclass(thing, Exception)
            call = "" if is_error else f"`{_call(name, thing)}`"
            members = "\n".join(_members(thing)) if isinstance(thing, type) else ""
            yield "\n\n".join(filter(None, [f"### {name}", call, _summary(thing), members]))


def page():
    return (
        "\n\n".join(
            [
                INTRODUCTION,
                *(own for module in (nk, nk.plot, nearkin.distributed) for own in _entries(module)),
            ]
        )
        + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

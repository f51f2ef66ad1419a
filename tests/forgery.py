"""Damages one value of a model file at a time, under a good checksum, and tells what became of each."""

import collections
import copy
import io
import json
import warnings
import zipfile

import numpy as np

import nearkin as nk
from nearkin.archive import container

VALUES = [
    None,
    -1,
    0,
    3,
    2**40,
    -1.5,
    "x",
    [],
    [1],
    {"float": "nan"},
    {"array": 0},
    {"again": 0},
    {"dict": []},
]


def _changed_array(array, rng):
    changes = [
        lambda: array[1:],
        lambda: array[..., :-1],
        lambda: array[None],
        lambda: np.append(array, array),
    ]
    if array.dtype.kind in "iuf":
        value = rng.choice([-(2**31), -7, -1, 0, 99, 2**31 - 1, np.nan])
        spoilt = np.where(rng.random(array.shape) < rng.choice([0.1, 1]), value, array)
        changes += [lambda: spoilt.astype(array.dtype)] * 4 + [lambda: array.astype(rng.choice(["i1", "U3"]))]
    return changes[rng.integers(len(changes))]()


def _places(node):
    for key in range(min(len(node), 4)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from _places(node[key])


def forge(members, path, rng):
    members, manifest = dict(members), json.loads(members["model.json"])
    if rng.random() < 0.5:
        what = rng.choice([name for name in members if name != "model.json"])
        np.save(file := io.BytesIO(), _changed_array(np.load(io.BytesIO(members[what])), rng))
        members[what] = file.getvalue()
    else:
        places = list(_places(manifest["contents"]))
        node, what = places[rng.integers(len(places))]
        node[what] = copy.deepcopy(VALUES[rng.integers(len(VALUES))])
        members["model.json"] = json.dumps(manifest)
    write(members, path)
    return what


def write(members, path):
    with path.open("w+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = bytes(64)
            for name, data in members.items():
                archive.writestr(name, data)
        file.write(container._seal(file))


def outcomes(original, ask, path, count, seed=0):
    """Each is "refused", "answered", "complained" with a `ValueError` when asked, or else what went wrong."""
    rng, seen = np.random.default_rng(seed), collections.Counter()
    with zipfile.ZipFile(original) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(count):
        with warnings.catch_warnings(action="ignore"):
            what = forge(members, path, rng)
            try:
                ask(nk.load(path))
                outcome = "answered"
            except nk.ModelFileError:
                outcome = "refused"
            except ValueError:
                outcome = "complained"
            except Exception as error:
                outcome = f"{what}: {type(error).__name__}: {str(error)[:90]}"
        seen[outcome] += 1
    return seen

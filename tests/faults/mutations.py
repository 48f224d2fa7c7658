"""Hypothesis strategies that spoil a valid file."""

import copy

from hypothesis import strategies as st

_TEXTS = ["", " ", "x", "\0", "\n", "\udce9", "../x", "~nobody-at-all/x", "{0}", "$\\", "a:b", "x" * 300]
_NUMBERS = [0, 1, -1, 2, 0.5, 2**32, 10**30, 1.7e308, float("inf"), float("nan")]
ODD_VALUES = st.recursive(
    st.sampled_from([None, True, *_TEXTS, *_NUMBERS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "file"]), inner),
    max_leaves=3,
)


@st.composite
def mutated(draw, valid):
    """With a few values, at any depth, replaced, dropped or renamed. Most keep their type."""
    whole = copy.deepcopy(valid)
    for _ in range(draw(st.integers(1, 2))):
        parent, key = None, None
        value = whole
        while isinstance(value, dict | list) and value and (parent is None or draw(st.integers(0, 4))):
            parent = value
            key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
            value = parent[key]
        action = draw(st.sampled_from(["alike", "alike", "alike", "odd", "drop", "rename"]))
        if action == "alike" and isinstance(value, str | int | float):
            parent[key] = draw(st.sampled_from(_TEXTS if isinstance(value, str) else _NUMBERS))
        elif action == "drop":
            del parent[key]
        elif action == "rename" and isinstance(parent, dict):
            parent[draw(st.sampled_from(_TEXTS))] = parent.pop(key)
        else:
            parent[key] = draw(ODD_VALUES)
    return whole


def spliced(valid):
    """Arbitrary bytes, alone or in place of a stretch of the file."""
    places = st.integers(0, len(valid)) | st.integers(0, min(len(valid), 3000))
    return st.binary(max_size=64) | st.builds(
        lambda start, length, new: valid[:start] + new + valid[start + length :],
        places,
        st.sampled_from([0, 1, 8, len(valid)]),
        st.binary(max_size=8),
    )

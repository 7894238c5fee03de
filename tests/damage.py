"""Strategies that damage a document, for the tests of whatever parses it."""

import copy

from hypothesis import strategies as st

# Each would run `pwned` if it reached C++, Python, CMake or a shell as code.
ATTACKS = ['");pwned("', "*/pwned();/*", "\npwned()\n", '"""\npwned()\n"""', "${pwned}", "$(pwned)"]
WORDS = "", "input", "out", "H", "eps", "floats", "...", "*H", "M, H", "H = 1", "1 // 0", "-1", "\0"
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.sampled_from([-1, 0, 4, 16, 2**70, 0.5, 1e999, *WORDS, *ATTACKS])
    | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=3,
)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@st.composite
def damaged(draw, document):
    """With one value replaced, added to or dropped, or one key renamed."""
    root = [copy.deepcopy(document)]
    node, key = draw(st.sampled_from(list(places(root))))
    how = draw(st.sampled_from(["replace", "extend", "drop", "rename"]))
    if how == "extend" and isinstance(node[key], str):
        node[key] += draw(st.sampled_from([*WORDS, *ATTACKS]))
    elif how == "rename" and isinstance(node, dict):
        node[draw(st.sampled_from([1, None, *WORDS, *ATTACKS]))] = node.pop(key)
    elif how == "drop" and node is not root:
        del node[key]
    else:
        node[key] = draw(VALUES)
    return root[0]


@st.composite
def files(draw, document, dump):
    """Damage to the document, or to its bytes."""
    if draw(st.integers(0, 3)):
        return dump(draw(damaged(document))).encode()
    text = dump(document).encode()
    at = draw(st.integers(0, len(text)))
    return text[:at] + draw(st.binary(max_size=2)) + text[at + draw(st.integers(0, 9)) :]

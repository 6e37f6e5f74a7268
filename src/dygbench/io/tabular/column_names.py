"""The column names that indicate a column's role."""

import re

_ROLE_WORD_LISTS = {
    "source": "source src from u user sender origin caller head node1 id1 txid1 fromnode"
    " sourcenode srcnode",
    "target": "target dst dest destination to v i j item receiver recipient callee tail node2 id2"
    " txid2 tgt tonode targetnode dstnode destinationnode",
    "time": "time timestamp ts t date datetime day month unixtime createdat eventtime",
    "step": "step snapshot timestep period",
    "weight": "weight w count edgeweight",
    "distance": "distance dist cost length",
    "node": "node id name sensor station location vertex site region txid",
    "label": "label class y target statelabel",
    "value": "value reading",
    "latitude": "latitude lat",
    "longitude": "longitude lon lng long",
    "x": "x",
    "y": "y",
}
ROLE_WORDS = {role: frozenset(names.split()) for role, names in _ROLE_WORD_LISTS.items()}
ALL_ROLE_WORDS = frozenset().union(*ROLE_WORDS.values())
ID_SEPARATOR = "/"  # between the parts of a composite node id


def normalize_name(name: str) -> str:
    """Without case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def get_role_word(name: str) -> str:
    """The header "Source ID" is "source", and "time (s)" is "time"."""
    word = normalize_name(re.sub(r"\s*[(\[].*", "", name))
    if word in ALL_ROLE_WORDS:
        return word
    return re.sub(r"(?<=.)(id|idx|name|utc)$", "", word)


def get_time_index_name(column_names: list[str]) -> str:
    """The name of a data frame's unnamed index of dates."""
    return "index" if "time" in column_names else "time"


def split_words(name: str) -> list[str]:
    """The lower-case words of a name in snake case, camel case or plain text."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold())


def make_natural_sort_key(name: str) -> list[tuple[int, str]]:
    """A sort key under which f2 precedes f10."""
    tokens = re.split(r"(\d+)", normalize_name(name))
    return [(len(token) if token.isdigit() else 0, token) for token in tokens]

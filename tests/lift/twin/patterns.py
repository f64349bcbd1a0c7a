"""Patterns as tuples, and their occurrences."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Found:
    start: int
    end: int
    first: int
    last: int
    records: tuple
    """Pairs: a record, and its aliases."""
    key: Any = None

    @property
    def ids(self):
        return {id(record) for record, _ in self.records}


def together(parts):
    return Found(
        min(p.start for p in parts),
        max(p.end for p in parts),
        min(p.first for p in parts),
        max(p.last for p in parts),
        sum((p.records for p in parts), ()),
        parts[-1].key,
    )


def passes(where, parts):
    named = defaultdict(list)
    for part in parts:
        for record, aliases in part.records:
            for alias in aliases:
                named[alias].append(record)
    return all(test(named) for _, test in where)


def op(pattern):
    return None if isinstance(pattern, str) else pattern[0]


def aliases_in(pattern):
    if op(pattern) is None:
        return set()
    if op(pattern) == "as":
        return {pattern[2]} | aliases_in(pattern[1])
    return set().union(*(aliases_in(each) for each in pattern[1:] if not isinstance(each, int)))


def about(where, *patterns):
    known = set().union(*map(aliases_in, patterns))
    return tuple(clause for clause in where if clause[0] <= known)


def joint(where, *operands):
    """The conditions that no operand can judge alone."""
    return tuple(clause for clause in where if not any(about([clause], each) for each in operands))


def spliced(pattern):
    """The steps of a SEQ, and of any SEQ directly inside it."""
    return [part for each in pattern[1:] for part in (spliced(each) if op(each) == "SEQ" else [each])]


def is_absence(pattern):
    if op(pattern) == "TSEQ":
        return op(pattern[2]) == "NOT"
    if op(pattern) != "WITHIN":
        return False
    if op(pattern[1]) == "SEQ":
        return "NOT" in (op(spliced(pattern[1])[0]), op(spliced(pattern[1])[-1]))
    return op(pattern[1]) == "AND" and "NOT" in map(op, pattern[1][1:])


def peel(pattern, window):
    newest = False
    while op(pattern) in ("WITHIN", "LAST") and not is_absence(pattern):
        newest, window = newest or op(pattern) == "LAST", min([window, *pattern[2:]])
        pattern = pattern[1]
    return pattern, window, newest

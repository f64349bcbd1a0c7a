"""The rule language, slowly and plainly: a tree of objects per rule, lists that are searched, and nothing shared.

A pattern is a name or a tuple such as ("TSEQ", a, b, lo, hi) or ("as", a, "alias"). Events are predicates on a dict.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace
from math import inf
from typing import Any


@dataclass(frozen=True)
class Rule:
    name: str
    pattern: Any
    per: tuple = ()
    once: int = 0
    until: Any = None
    where: tuple = ()
    """Pairs: the aliases that a condition reads, and a predicate on a dict of their lists of records."""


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


def always_open(key):
    return -1


class Operator:
    lag = 0
    out = ()

    def __init__(self, site, per):
        self.site, self.per = site, per

    def deadlines(self):
        return []

    def child(self, pattern, window, where, gate=always_open):
        return self.site.build(pattern, self.per, window, about(where, pattern), gate)


class Input(Operator):
    """An event or a rule, keyed for the rule that uses it."""

    def __init__(self, site, per, name, alias, where):
        super().__init__(site, per)
        self.name, self.aliases, self.where = name, frozenset([alias] if alias else []), where
        self.lag = site.rules[name].lag if name in site.rules else 0

    def step(self):
        site, self.out = self.site, []
        if self.name in site.rules:
            given = site.rules[self.name].out
        elif site.record and site.events[self.name](site.record):
            given = [Found(site.now, site.now, site.moment, site.moment, ((site.record, ()),))]
        else:
            return
        for found in given:
            key = tuple(found.records[-1][0].get(name) for name in self.per)
            found = replace(found, key=key, records=tuple((record, self.aliases) for record, _ in found.records))
            if None not in key and passes(self.where, [found]):
                self.out.append(found)


class Within:
    def __init__(self, inner, window):
        self.inner, self.window, self.lag = inner, window, inner.lag

    @property
    def out(self):
        return [found for found in self.inner.out if found.end - found.start <= self.window]


class Or(Operator):
    def __init__(self, site, per, pattern, window, where, gate):
        super().__init__(site, per)
        self.parts = [self.child(each, window, where, gate) for each in pattern[1:]]
        self.lag = max(part.lag for part in self.parts)

    def step(self):
        self.out = []
        for found in (found for part in reversed(self.parts) for found in part.out):
            if all((found.first, found.last) != (other.first, other.last) for other in self.out):
                self.out.append(found)


class And(Operator):
    def __init__(self, site, per, pattern, window, where, gate):
        super().__init__(site, per)
        self.parts = [self.child(each, window, where, gate) for each in pattern[1:]]
        self.newest = [peel(each, window)[2] for each in pattern[1:]]
        self.lag, self.window, self.where, self.gate = max(part.lag for part in self.parts), window, where, gate
        self.waiting, self.served = defaultdict(list), set()

    def step(self):
        self.out = []
        for own, part in reversed(list(enumerate(self.parts))):
            for found in part.out:
                if found.first > self.gate(found.key) and not found.ids & self.served:
                    self.take(own, found)

    def take(self, own, found):
        floor = self.gate(found.key)
        choices = [
            [found] if i == own else [w for w in self.waiting[found.key, i] if w.first > floor]
            for i in range(len(self.parts))
        ]
        for chosen in itertools.product(*choices):
            whole = together(sorted(chosen, key=lambda each: each.last))
            distinct = sum(len(each.ids) for each in chosen) == len(whole.ids) and not whole.ids & self.served
            alive = self.site.now <= whole.start + self.window + self.lag
            if distinct and alive and whole.end - whole.start <= self.window and passes(self.where, [whole]):
                self.served |= whole.ids
                self.out.append(whole)
                return
        others = [] if self.newest[own] else self.waiting[found.key, own]
        self.waiting[found.key, own] = sorted([*others, found], key=lambda each: each.first)


@dataclass
class Run:
    members: list
    newest: Found


class Collector:
    """The waiting members of a SEQ+, TSEQ+ or TIMES."""

    def __init__(self, pattern, span, newest):
        self.gaps = pattern[2:] if op(pattern) == "TSEQ+" else (-inf, inf)
        self.least = pattern[2] if len(pattern) == 3 else 1
        self.span, self.only_newest, self.runs = span, newest, defaultdict(list)

    def add(self, found):
        runs = self.runs[found.key]
        gap = found.end - runs[-1].newest.end if runs else None
        if runs and gap < self.gaps[0]:
            return False
        if not runs or gap > self.gaps[1]:
            runs[:] = [*([] if self.only_newest else runs), Run([], found)]
        runs[-1].members = [m for m in runs[-1].members if m.start >= found.end - self.span] + [found]
        runs[-1].newest = found
        return True


class LoneRun(Operator):
    def __init__(self, site, per, pattern, window, where, gate):
        super().__init__(site, per)
        self.part, self.collector = self.child(pattern[1], window, (), gate), Collector(pattern, window, False)
        self.closes, self.where, self.gate = op(pattern) == "TSEQ+", where, gate
        self.lag = self.part.lag + (pattern[3] if self.closes else 0)

    def step(self):
        self.out = []
        for found in self.part.out:
            if found.first > self.gate(found.key) and self.collector.add(found):
                if not self.closes:
                    self.count(self.collector.runs[found.key][-1], found.key)
                break

    def count(self, run, key):
        oldest = self.site.now - self.collector.span - self.lag
        run.members = [m for m in run.members if m.first > self.gate(key) and m.start >= oldest]
        if len(run.members) == self.collector.least:
            self.out = [together(run.members)] if passes(self.where, run.members) else []
            run.members = [] if self.out else run.members[1:]

    def deadlines(self):
        runs = [run for runs in self.collector.runs.values() for run in runs] if self.closes else []
        return [(run.newest.end + self.lag, run.newest.last, run) for run in runs]

    def fire(self, run):
        self.collector.runs[run.newest.key].remove(run)
        members = [m for m in run.members if m.first > self.gate(run.newest.key)]
        self.out = [together(members)] if members and passes(self.where, members) else []


class Absence(Operator):
    def __init__(self, site, per, pattern, window, where, gate):
        super().__init__(site, per)
        inner = pattern if op(pattern) == "TSEQ" else pattern[1]
        steps = spliced(inner) if op(inner) == "SEQ" else list(inner[1:3] if op(inner) == "TSEQ" else inner[1:])
        self.form = "before" if op(inner) == "SEQ" and op(steps[0]) == "NOT" else op(inner)
        negated = steps.pop(-1 if self.form == "SEQ" else [op(each) for each in steps].index("NOT"))
        positive = steps[0] if len(steps) == 1 else (op(inner), *steps)
        self.lo, self.length = pattern[3] if self.form == "TSEQ" else 0, pattern[-1]
        self.part = self.child(positive, window if self.form == "TSEQ" else min(window, self.length), where, gate)
        self.negated = self.child(negated[1], self.length, where)
        self.newest, self.lag, self.where, self.gate = peel(positive, inf)[2], self.part.lag, where, gate
        self.waiting, self.seen = [], []

    def step(self):
        self.out = []
        for other in self.negated.out:
            self.waiting = [wait for wait in self.waiting if not self.cancels(other, wait[2])]
        for found in [each for each in self.part.out if each.first > self.gate(each.key)][:1]:
            if self.form in ("before", "AND") and any(self.precedes(other, found) for other in self.seen):
                continue
            if self.form != "before":
                kept = [wait for wait in self.waiting if not (self.newest and wait[2].key == found.key)]
                due = self.length + (found.start if self.form == "SEQ" else found.end)
                self.waiting = [*kept, (due, self.site.moment, found)]
            elif found.start - self.length >= self.site.began:
                self.out.append(found)
        self.seen += self.negated.out

    def cancels(self, other, found):
        follows = self.form == "AND" or other.first > found.last
        timely = self.form != "TSEQ" or other.end - found.end >= self.lo
        return other.key == found.key and follows and timely and passes(self.where, [found, other])

    def precedes(self, other, found):
        before = other.last < (found.first if self.form == "before" else found.last)
        near = other.end >= found.start - self.length
        return other.key == found.key and before and near and passes(self.where, [found, other])

    def deadlines(self):
        return self.waiting

    def fire(self, found):
        self.waiting = [wait for wait in self.waiting if wait[2] is not found]
        if found.first > self.gate(found.key):
            self.out = [replace(found, end=self.site.now, last=self.site.moment)]


class Chain(Operator):
    """A partial match is the list of its steps' occurrences."""

    def __init__(self, site, per, pattern, window, where, gate):
        super().__init__(site, per)
        self.steps, self.newest, self.limits, negations = [], set(), [], {}
        self.flatten(("WITHIN", ("LAST", pattern), window), inf, negations)
        self.gate, self.parts, self.collectors, self.negated, self.checks, self.pairs = gate, [], {}, {}, {}, {}
        for i, (step, span) in enumerate(self.steps):
            if op(step) in ("SEQ+", "TSEQ+") and i < len(self.steps) - 1:
                self.collectors[i] = Collector(step, span, i in self.newest and op(step) == "TSEQ+")
            own = () if i in self.collectors else where
            inner = gate if i == 0 else lambda key, i=i: self.floor(i - 1, key)
            so_far = [step for step, _ in self.steps[: i + 1]]
            self.checks[i] = about(where, *so_far)
            if i in negations:
                self.pairs[i] = [c for c in about(where, *so_far, negations[i]) if c not in self.checks[i]]
                self.negated[i] = self.child(negations[i], min(hi for *_, hi in self.open(i - 1)), where)
            self.parts.append(self.child(step[1] if i in self.collectors else step, span, own, inner))
        self.lag = self.parts[-1].lag
        self.waiting, self.seen, self.served = defaultdict(list), defaultdict(list), set()
        self.eager = {i: site.is_single(step) and not any(c[0] & aliases_in(step) for c in self.pairs.get(i, ()))
                      for i, (step, _) in enumerate(self.steps)}  # fmt: skip

    def flatten(self, pattern, outer, negations):
        pattern, window, newest = peel(pattern, outer)
        first = len(self.steps)
        if op(pattern) == "NOT":
            negations[first] = pattern[1]
            return
        if op(pattern) == "SEQ":
            for each in pattern[1:]:
                self.flatten(each, window, negations)
        elif op(pattern) == "TSEQ" and not is_absence(pattern):
            self.flatten(pattern[1], window, negations)
            since = len(self.steps) - 1
            self.flatten(pattern[2], min(window, pattern[4]), negations)
            self.limits.append((since, "end", len(self.steps) - 1, pattern[3], pattern[4]))
        else:
            self.steps.append((pattern, window))
        if newest:
            self.newest.add(len(self.steps) - 1)
        if window < outer and len(self.steps) - 1 > first:
            self.limits.append((first, "start", len(self.steps) - 1, -inf, window))

    def open(self, i):
        return [limit for limit in self.limits if limit[0] <= i < limit[2]]

    def slack(self, since, to):
        """How long after a limit has run out a step that meets it may still become known."""
        last = self.patience(to) if to in self.collectors else self.parts[to].lag
        return max([last, *(part.lag for part in self.parts[since + 1 : to])])

    def patience(self, i):
        return min(hi + self.slack(since, to) for since, _, to, _, hi in self.open(i))

    def usable(self, found, key):
        return found.first > self.gate(key) and not found.ids & self.served

    def partials(self, i, key):
        return [
            partial
            for partial in self.waiting[key, i]
            if self.usable(together(partial), key)
            and all(
                self.site.now <= getattr(partial[since], edge) + hi + self.slack(since, to)
                for since, edge, to, _, hi in self.open(i)
            )
        ]

    def runs(self, i, key):
        collector = self.collectors[i]
        if collector.gaps[1] < inf:
            life = max(self.patience(i), collector.gaps[1] + self.parts[i].lag)
            collector.runs[key] = [run for run in collector.runs[key] if self.site.now <= run.newest.end + life]
        return collector.runs[key]

    def members(self, i, members, key):
        reach = [hi + self.slack(since, to) for since, edge, to, _, hi in self.open(i) if edge == "start"]
        keep = min([self.collectors[i].span + self.patience(i), *reach])
        return [m for m in members if self.usable(m, key) and self.site.now <= m.start + keep]

    def floor(self, i, key):
        if i in self.collectors:
            return min((m.last for run in self.runs(i, key) for m in self.members(i, run.members, key)), default=inf)
        return min((partial[-1].last for partial in self.partials(i, key)), default=inf)

    def step(self):
        self.out, used = [], False
        for i in reversed(range(len(self.steps))):
            for found in self.parts[i].out:
                used = used or (self.usable(found, found.key) and self.take(i, found))
            for other in self.negated[i].out if i in self.negated else ():
                self.seen[other.key, i].append(other)
                if self.eager[i]:
                    waiting = self.waiting[other.key, i - 1]
                    waiting[:] = [p for p in waiting if other.first <= p[-1].last or not passes(self.pairs[i], [*p, other])]

    def take(self, i, found):
        key = found.key
        if i in self.collectors:
            self.runs(i, key)
            return (i == 0 or found.first > self.floor(i - 1, key)) and self.collectors[i].add(found)
        for partial, runs, match in self.candidates(i, key, [found], []):
            if all(self.fits(match[: j + 1], key) for j in range(len(partial), i + 1)):
                if partial:
                    self.waiting[key, len(partial) - 1].remove(partial)
                for j, run, count in runs:
                    del run.members[:count]
                    self.collectors[j].runs[key] = [each for each in self.collectors[j].runs[key] if each.members]
                if i == len(self.steps) - 1:
                    self.served |= together(match).ids
                    self.out.append(together(match))
                else:
                    others = [] if i in self.newest else self.waiting[key, i]
                    self.waiting[key, i] = sorted([*others, match], key=lambda each: each[0].first)
                return True
        return False

    def candidates(self, i, key, tail, runs):
        """Every way to lead up to `tail`, which begins at step `i`, oldest first."""
        if i - 1 not in self.collectors:
            for partial in self.partials(i - 1, key) if i else [[]]:
                yield partial, runs, partial + tail
            return
        for run in self.runs(i - 1, key):
            before = list(itertools.takewhile(lambda m: m.last < tail[0].first, run.members))
            if len(members := self.members(i - 1, before, key)) >= self.collectors[i - 1].least:
                yield from self.candidates(i - 1, key, [together(members), *tail], [*runs, (i - 1, run, len(before))])

    def fits(self, match, key):
        i = len(match) - 1
        for since, edge, to, lo, hi in self.open(i - 1):
            if not (lo if i == to else -inf) <= match[i].end - getattr(match[since], edge) <= hi:
                return False
        for other in self.seen[key, i] if not self.eager[i] else ():
            if match[i - 1].last < other.first and other.last < match[i].first and passes(self.pairs[i], [*match, other]):
                return False
        return (i == 0 or match[i].first > match[i - 1].last) and passes(self.checks[i], match)


class Top(Operator):
    def __init__(self, site, rule):
        super().__init__(site, rule.per)
        self.rule, self.part = rule, self.child(rule.pattern, inf, rule.where)
        self.until = rule.until and self.child(rule.until, inf, ())
        self.lag, self.open, self.previous = self.part.lag, {}, {}

    def step(self):
        self.out = []
        for found in self.until.out if self.until else ():
            if began := self.open.pop(found.key, None):
                self.site.ends.append((self.rule.name, ", ".join(found.key), began.end, max(found.end, began.end)))
        for found in self.part.out:
            key = found.key
            if key not in self.open and not (self.rule.once and found.end < self.previous.get(key, -inf) + self.rule.once):
                self.previous[key] = found.end
                if self.until:
                    self.open[key] = found
                self.out.append(found)
                records = [record for record, _ in found.records]
                self.site.matches.append((self.rule.name, ", ".join(key), found.start, found.end, records))


class Site:
    def __init__(self, events, rules, began):
        self.events, self.rules, self.operators, self.matches, self.ends = events, {}, [], [], []
        self.began, self.now, self.moment, self.record = began, began, 0, None
        for rule in rules:
            self.rules[rule.name] = Top(self, rule)
            self.operators.append(self.rules[rule.name])

    def is_single(self, pattern):
        pattern = peel(pattern, inf)[0]
        if op(pattern) is None:
            return pattern in self.events or self.is_single(self.rules[pattern].rule.pattern)
        if op(pattern) == "WITHIN" and op(pattern[1]) == "SEQ":
            first, *rest = spliced(pattern[1])
            return op(first) == "NOT" and len(rest) == 1 and self.is_single(rest[0])
        return op(pattern) in ("OR", "as") and all(map(self.is_single, pattern[1 : 2 if op(pattern) == "as" else None]))

    def build(self, pattern, per, window, where, gate):
        pattern, window, _ = peel(pattern, window)
        if op(pattern) in (None, "as"):
            built = Input(self, per, *(pattern[1:] if op(pattern) else (pattern, None)), where)
        else:
            kinds = {"OR": Or, "AND": And, "TIMES": LoneRun, "TSEQ+": LoneRun, "SEQ": Chain, "TSEQ": Chain}
            built = (Absence if is_absence(pattern) else kinds[op(pattern)])(self, per, pattern, window, where, gate)
        self.operators.append(built)
        return Within(built, window)

    def take(self, time, record=None, owner=None, timer=None):
        self.now, self.moment, self.record = time, self.moment + 1, record
        for operator in self.operators:
            operator.step()
            if operator is owner:
                operator.fire(timer)

    def fire_before(self, time):
        while timers := [
            (due, rank, order, operator, timer)
            for rank, operator in enumerate(self.operators)
            for due, order, timer in operator.deadlines()
            if due < time
        ]:
            due, _, _, operator, timer = min(timers, key=lambda each: each[:3])
            self.take(due, None, operator, timer)


def run(events, rules, records, until=None, listed=()):
    """Matches as (site, rule, key, start, end, records), and ends as (site, rule, key, the match's end, its own)."""
    sites = {}
    records = sorted(records, key=lambda record: record["time"])
    for record in records:
        name, time = record.get("site", "default"), record["time"]
        if name not in sites:
            sites[name] = Site(events, rules, time)
            for row in listed:
                if row["site"] == name:
                    sites[name].take(time, {**row, "time": time, "listed": True})
        sites[name].fire_before(time)
        sites[name].take(time, record)
    for site in sites.values():
        site.fire_before(max(records[-1]["time"], until or -inf) + 1)
    return (
        [(name, *match) for name, site in sites.items() for match in site.matches],
        [(name, *end) for name, site in sites.items() for end in site.ends],
    )

"""Every operator but the chain."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace
from math import inf

from tests.lift.twin.patterns import Found, about, joint, op, passes, peel, spliced, together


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
        self.lag, self.window, self.gate = max(part.lag for part in self.parts), window, gate
        self.where, self.waiting, self.served = joint(where, *pattern[1:]), defaultdict(list), set()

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
        self.newest, self.lag, self.gate = peel(positive, inf)[2], self.part.lag, gate
        self.where, self.waiting, self.seen = joint(where, positive, negated), [], []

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

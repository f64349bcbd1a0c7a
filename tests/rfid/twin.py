"""Both cleaning methods, slowly and plainly. Times are microseconds, and signals whole hundredths."""

import math
from collections import defaultdict
from dataclasses import dataclass

SECOND = 1_000_000
NO_SIGNAL = -32768
LONG_AGO = -(2**62)


@dataclass
class Antenna:
    taught: int = 0
    level: float = 0.0
    spread: float = 0.0
    scatter: float = 0.0
    pace: float = 0.0
    edge: int = NO_SIGNAL
    arrivals: int = 0
    accepted_at: int = LONG_AGO
    refusals: int = 0
    refused_at: int = LONG_AGO


@dataclass
class Site:
    total: int = 0
    signals: int = 0
    opened: int | None = None
    twice: int = 0
    thrice: int = 0
    load_size: int = 0
    load_start: int = LONG_AGO
    load_rush: int = LONG_AGO
    load_last: int = LONG_AGO
    load_kind: bytes | None = None


@dataclass
class Tag:
    zone: str | None
    first: int
    last: int
    first_zone: str | None
    observed: bool = False
    reason: str = ""
    reads: int = 0
    gap_ms: int = 0
    usual: int = NO_SIGNAL
    # while captured
    score: int = 0
    burst: int = 0
    burst_start: int = LONG_AGO
    # its place
    peak: int = NO_SIGNAL
    peak_at: int = LONG_AGO
    since: int = 0
    defended: int = 0
    doubt: int = 0
    left: object = "no zone yet"
    rival: str | None = None
    rival_reads: int = 0
    rival_signal: int = 0
    rival_since: int = 0


class Twin:
    """`events` are (site, epc, event, zone, time, reason), and `strays` (site, epc, first, last, reads, reason)."""

    def __init__(self, method="adaptive", timeout=100 * SECOND, min_reads=5, edge=None, stocktake=False,
                 zone_of=lambda site, reader, antenna: None, zone=None):  # fmt: skip
        self.method, self.zone_of, self.per_zone = method, zone_of, zone or {}
        self.general = {"timeout": timeout, "min_reads": min_reads, "edge": edge, "stocktake": stocktake}
        self.tags, self.sites, self.antennas = {}, defaultdict(Site), defaultdict(Antenna)
        self.events, self.strays, self.too_late = [], [], 0

    def setting(self, zone, name):
        return self.per_zone.get(zone, {}).get(name, self.general[name])

    def run(self, reads):
        """A file: its reads in order of time, and then every clock at the last one."""
        for read in sorted(reads, key=lambda read: read["time"]):
            self.read(**read)
        self.advance(max(read["time"] for read in reads))
        return self

    def advance(self, now):
        for key in list(self.tags):
            self.expire(key, now)

    def expire(self, key, now):
        tag = self.tags[key]
        patience = self.setting(tag.zone, "timeout")
        if tag.observed:
            patience = min(max(patience, 3000 * tag.gap_ms), 3 * patience)
        if now - tag.last > patience:
            del self.tags[key]
            if tag.observed:
                self.events.append((*key, "departed", tag.zone, tag.last, "timeout"))
            else:
                self.strays.append((*key, tag.first, tag.last, tag.reads, tag.reason))

    def read(self, epc, time, rssi=None, reader=None, antenna=None, reads=None, site=None, now=None):
        site, reads, now = site or "default", int(reads or 1), time if now is None else now
        signal = NO_SIGNAL if rssi is None else round(rssi * 100)
        key, zone = (site, epc), self.zone_of(site, reader, antenna)
        if now - time > self.setting(zone, "timeout"):
            self.too_late += 1
            return
        if key in self.tags:
            self.expire(key, now)
        tag = self.tags.setdefault(key, Tag(zone, time, time, zone))
        time = max(time, tag.last)
        gap, before = time - tag.last, tag.reads
        tag.last, tag.reads = time, before + reads
        if self.method == "paper":
            self.paper(key, tag, zone, signal)
            return

        place, aerial = self.sites[site], self.antennas[site, reader, antenna]
        if place.opened is None:
            place.opened = time
        if before:
            tag.gap_ms += (min(gap // 1000, 2**31 - 1) - tag.gap_ms) // min(before, 8)
        if signal != NO_SIGNAL:
            tag.usual = signal if tag.usual == NO_SIGNAL else tag.usual + (signal - tag.usual) // min(tag.reads, 4)
        place.twice += before < 2 <= tag.reads
        place.thrice += before < 3 <= tag.reads
        if place.twice >= 4096:
            place.twice, place.thrice = place.twice // 2, place.thrice // 2
        if tag.observed:
            self.follow(key, tag, zone, signal, reads)
        else:
            self.judge(key, tag, zone, signal, reads, gap, place, aerial)
        if tag.observed:
            aerial.accepted_at = max(aerial.accepted_at, time)
            lying = aerial.taught and tag.reads > 16 and tag.usual < aerial.level - 2 * max(aerial.spread, 200)
            outlying = aerial.arrivals >= 16 and aerial.level - tag.usual > max(800, 4 * aerial.scatter)
            if signal != NO_SIGNAL and not lying and not outlying:
                aerial.taught, aerial.refusals = min(aerial.taught + 1, 1024), 0
                weight = 1 / aerial.taught
                aerial.level += (signal - aerial.level) * weight
                aerial.spread += (abs(signal - aerial.level) - aerial.spread) * weight
                aerial.scatter += (abs(tag.usual - aerial.level) - aerial.scatter) * weight
                aerial.pace += (min(gap, 5 * SECOND) - aerial.pace) * weight

    def paper(self, key, tag, zone, signal):
        place = self.sites[key[0]]
        if not tag.observed:
            tag.zone, tag.reason = zone, "few_reads"
            if tag.reads >= self.general["min_reads"]:
                self.arrive(key, tag, "reads")
            elif signal != NO_SIGNAL and place.signals and signal > place.total / place.signals:
                self.arrive(key, tag, "signal")
        if signal != NO_SIGNAL:
            place.total += signal
            place.signals += 1

    def arrive(self, key, tag, reason):
        tag.observed = True
        tag.since = tag.defended = tag.last
        opened = self.sites[key[0]].opened
        if opened is not None and tag.first <= opened + SECOND and tag.last <= opened + 3 * SECOND:
            tag.since = tag.first if tag.zone == tag.first_zone else tag.last
        self.events.append((*key, "arrived", tag.zone, tag.since, reason))

    def points(self, tag, signal, gap, fixed_edge, place, aerial):
        if signal == NO_SIGNAL:
            return 1
        if aerial.taught:
            level, spread, pace = aerial.level, max(aerial.spread, 200), aerial.pace
            weak = level - spread
            edge = level - max(800, 2 * spread, 5 * aerial.scatter) - 2400 / max(aerial.arrivals, 1)
            if level < 0:  # dBm
                highest = -6800 if tag.last - aerial.accepted_at > 2 * SECOND else -6000
                weak, edge = min(weak, highest), min(highest, max(edge, min(level - 2 * spread, -6800)))
        else:
            level, spread, pace, weak, edge = math.inf, 0, SECOND / 2, -6800, -math.inf
        aerial.edge = math.floor(max(edge, NO_SIGNAL))
        if fixed_edge is not None:
            if signal < fixed_edge:
                return -1
            weak = fixed_edge
        if place.twice >= 32 and (place.twice - place.thrice) * 32 <= place.twice and signal >= level - spread:
            return 3
        if signal > level:
            return 2
        if fixed_edge is None and tag.usual < edge:
            return -1
        return 1 if signal >= weak or gap <= 3 * pace else -1

    def judge(self, key, tag, zone, signal, reads, gap, place, aerial):
        time, needed, fixed_edge = tag.last, self.setting(zone, "min_reads"), self.setting(zone, "edge")
        fixed_edge = None if fixed_edge is None else round(fixed_edge * 100)
        stocktake = self.setting(zone, "stocktake")
        if stocktake or signal >= tag.peak or time - tag.peak_at > 2 * SECOND:
            tag.zone, tag.peak, tag.peak_at = zone, signal, time

        points = self.points(tag, signal, gap, fixed_edge, place, aerial)
        tag.score = max(-needed, (max(tag.score, 0) if points > 1 else tag.score) + points * reads)
        barred = fixed_edge is not None and NO_SIGNAL < signal < fixed_edge
        if barred or time - tag.burst_start > SECOND or aerial.accepted_at >= tag.burst_start:
            tag.burst, tag.burst_start = 0, time
        tag.burst += 0 if barred else reads

        epc = key[1].encode()
        kind = epc[:8] if len(epc) >= 24 else None
        lowest = min(-6000, aerial.level - 600) if aerial.taught else -6800
        clear = kind is not None and lowest <= signal < 0 < points
        if clear and tag.reads == reads:
            paused, over = time - place.load_last > 2 * SECOND, time - place.load_start > 5 * SECOND
            if (paused and over) or (kind != place.load_kind and (paused or (place.load_size < 4 and not over))):
                place.load_kind, place.load_start, place.load_size = kind, time, 0
            if not place.load_size or (place.load_size < 4 and time - place.load_rush > SECOND / 4):
                place.load_rush, place.load_size = time, 0
            place.load_size += kind == place.load_kind
            place.load_last = max(time, place.load_last)
        with_load = clear and kind == place.load_kind and place.load_size >= 4 and time - place.load_start <= 5 * SECOND
        in_step = False
        if fixed_edge is None and aerial.arrivals >= 16 and needed <= tag.reads <= 2 * needed and tag.gap_ms > 0:
            if tag.usual >= aerial.edge:
                in_step = tag.gap_ms * 1000 <= 3 * aerial.pace
            elif tag.usual >= aerial.level - 5 * aerial.scatter:
                in_step = tag.gap_ms * 1000 <= 2 * aerial.pace
        if stocktake:
            reason = "stocktake"
        elif tag.score >= needed and tag.reads >= min(needed, 2):
            reason = "reads" if tag.reads >= needed else "signal"
        elif tag.burst >= 2 * needed or in_step:
            reason = "steady"
        elif with_load and needed <= 5:
            reason = "load"
        else:
            tag.reason = "faint" if points < 0 or tag.reads >= needed else "few_reads"
            regular = tag.reads - reads < needed <= tag.reads and tag.gap_ms * 1000 <= 3 * aerial.pace
            if regular and time - aerial.refused_at >= SECOND:
                aerial.refusals, aerial.refused_at = aerial.refusals + 1, time
                if aerial.refusals == 20:
                    aerial.taught = aerial.arrivals = aerial.refusals = 0
            return
        self.arrive(key, tag, reason)
        aerial.arrivals += 1

    def follow(self, key, tag, zone, signal, reads):
        time = tag.last
        if time - tag.defended > 10 * SECOND:
            tag.doubt = 0
        if zone == tag.zone:
            if signal >= tag.peak or time - tag.peak_at > 2 * SECOND:
                tag.peak, tag.peak_at = signal, time
            if not tag.rival_reads or signal + 300 >= tag.rival_signal:
                if tag.rival_reads and tag.rival_signal + 600 >= tag.peak:
                    tag.doubt = min(tag.doubt + 1, 8)
                tag.rival_reads, tag.defended = 0, time
            return
        if tag.rival_reads and zone != tag.rival:
            if signal <= tag.rival_signal + 300 and time - tag.rival_since <= 2 * SECOND:
                return
            tag.rival_reads = 0
        if not tag.rival_reads:
            tag.rival, tag.rival_since, tag.rival_signal = zone, time, signal
        tag.rival_reads += reads
        tag.rival_signal += (signal - tag.rival_signal) // tag.rival_reads
        if tag.rival_reads >= 2 + tag.doubt // 2 and tag.rival_signal > tag.peak + 600:
            reason = "stronger"
        elif tag.rival_reads >= 3 + tag.doubt and time - tag.defended > 2 * SECOND + tag.doubt * SECOND // 2:
            reason = "lost"
        else:
            return
        if zone == tag.left and time - tag.since <= 10 * SECOND:
            tag.doubt = 8
        tag.left, tag.zone, tag.since, tag.rival_reads = tag.zone, zone, tag.rival_since, 0
        tag.peak, tag.peak_at, tag.defended = tag.rival_signal, time, time
        self.events.append((*key, "moved", zone, tag.since, reason))

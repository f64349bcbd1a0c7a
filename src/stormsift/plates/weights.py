"""How much each conflict counts. One that is plainly impossible, between two sure reads, weighs about 1."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from stormsift.engine.columns import Bools, Floats, Int64s
from stormsift.plates.evidence import Evidence, changes
from stormsift.plates.network import DirectRoads
from stormsift.settings.types import MINUTE, SECOND

PLAIN = 0.7
"""The weight from which a conflict is plainly impossible."""

_SHORTFALL_SECONDS = 60
"""Clocks and driving explain some seconds. A conflict short by this much has two thirds of its weight."""
_SHORTFALL_SHARE = 0.3
"""A fast driver explains a small share of the least time."""
_TOGETHER = 10 * SECOND
"""A delayed record is often stamped with the time of the next one. Real vehicles are rarely seen so."""
_STAMPED_TOGETHER, _STAMPED_WITH_ANOTHER, _OUT_OF_PLACE = 0.35, 0.6, 0.4
_ONE_VISIT, _SOON = 30 * SECOND, 30 * MINUTE
"""Reads at a camera are one visit within the first of these times, and a return within the second."""
_LOOK_ALIKES = "[0OQD8B1I5S2Z6G]"
_SURE_READ = 0.98
_NEIGHBOURS = 6


class Weights(NamedTuple):
    weight: Floats
    """Per conflict, like the next four."""
    plain: Bools
    """It is plainly impossible, and no wrong time explains it. A misread still could."""
    sure: Bools
    """Neither camera doubted its read."""
    mistimed: Bools
    """A wrong time stamp is the likely cause."""
    looks_differ: Bools
    visit: Int64s
    """Per sighting. Repeated reads of one pass share a number, so they count once."""


def weigh(evidence: Evidence, excused_seconds: Floats, roads: DirectRoads) -> Weights:
    """`excused_seconds` is what road faults and the slack explain of each conflict."""
    first, second, time = evidence.first, evidence.second, evidence.time
    gap = time[second] - time[first]
    shortfall = np.maximum(0, evidence.min_seconds - gap / SECOND - excused_seconds)
    severity = -np.expm1(-shortfall / _SHORTFALL_SECONDS)
    severity *= np.minimum(1, shortfall / np.maximum(evidence.min_seconds, 1) / _SHORTFALL_SHARE)

    visit, returned = _visits(evidence)
    # A wrong time moves a sighting, and does not make a second one at the same camera.
    stamped = _stamped_with_another(evidence) & ~returned
    ends = np.concatenate([first[severity > 0.5], second[severity > 0.5]])
    misplaced = _fit_a_gap(evidence, np.unique(ends[~returned[ends]]), roads)
    doubt = np.where(stamped[first] | stamped[second], _STAMPED_WITH_ANOTHER, 1.0)
    doubt[stamped[first] & stamped[second] & (gap <= _TOGETHER)] = _STAMPED_TOGETHER
    doubt = np.minimum(doubt, np.where(misplaced[first] | misplaced[second], _OUT_OF_PLACE, 1.0))
    weight = severity * doubt
    plain = weight >= PLAIN
    # Both cameras saw the plate twice: one vehicle follows another down the road.
    weight = np.where(returned[first] & returned[second], 1.7 * np.sqrt(weight), weight)

    trust = np.clip((np.nan_to_num(evidence.confidence, nan=1.0) - 0.5) / 0.45, 0.05, 1)
    look_alikes = pc.count_substring_regex(evidence.plates, _LOOK_ALIKES).to_numpy()
    weight *= np.minimum(trust[first], trust[second]) * (1 - 0.01 * np.minimum(look_alikes, 8))[evidence.case[first]]
    # Other looks rule out a wrong time, but not a misread. So they cannot make one conflict enough.
    color, kind = (_differ(looks[first], looks[second]) for looks in (evidence.vehicle_color, evidence.vehicle_type))
    weight *= 1 + 0.15 * color + 0.1 * kind
    doubted = evidence.confidence < _SURE_READ
    return Weights(weight, plain, ~(doubted[first] | doubted[second]), doubt < 1, color | kind, visit)


def _differ(one: Int64s, other: Int64s) -> Bools:
    return (one >= 0) & (other >= 0) & np.not_equal(one, other)


def _visits(evidence: Evidence) -> tuple[Int64s, Bools]:
    """Each sighting's visit, and whether its camera had another visit of the plate soon before or after."""
    order = np.lexsort((evidence.camera, evidence.case))
    elsewhere = changes(evidence.case[order], evidence.camera[order])
    pause = np.diff(evidence.time[order], prepend=0)
    starts = elsewhere | (pause > _ONE_VISIT)
    returns = (~elsewhere & (pause <= _SOON))[starts]
    returns[:-1] |= returns[1:].copy()
    visit = np.empty(len(order), np.int64)
    visit[order] = np.cumsum(starts) - 1
    return visit, returns[visit]


def _stamped_with_another(evidence: Evidence) -> Bools:
    close = ~changes(evidence.case) & changes(evidence.camera) & (np.diff(evidence.time, prepend=0) <= _TOGETHER)
    return close | np.roll(close, -1)


def _fit_a_gap(evidence: Evidence, sightings: Int64s, roads: DirectRoads) -> Bools:
    """Which of these are at a camera that the same journey passed, unseen, at another time."""
    camera = roads.cameras.find(evidence.cameras)[evidence.camera]
    steps = np.r_[-_NEIGHBOURS:-1, 1:_NEIGHBOURS]
    stray, before = np.repeat(sightings, len(steps)), (sightings[:, None] + steps).ravel()
    inside = (before >= 0) & (before + 1 < len(camera))
    stray, before = stray[inside], before[inside]
    same = (evidence.case[before] == evidence.case[stray]) & (evidence.case[before + 1] == evidence.case[stray])
    stray, before = stray[same], before[same]

    by_way = roads.seconds(camera[before], camera[stray]) + roads.seconds(camera[stray], camera[before + 1])
    direct = roads.seconds(camera[before], camera[before + 1])
    taken = (evidence.time[before + 1] - evidence.time[before]) / SECOND
    # Two sightings out of order are no gap, nor is a stop between two journeys.
    fits = (by_way <= taken) & (taken < 4 * by_way) & ~(by_way > 1.05 * direct) & (camera[before] != camera[before + 1])
    misplaced = np.zeros(len(camera), np.bool_)
    misplaced[stray[fits]] = True
    return misplaced

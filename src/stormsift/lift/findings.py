"""The kernel's reports as rows of the result tables."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stormsift.decode.encoder import json_objects
from stormsift.decode.shape import SOURCE
from stormsift.engine.columns import Int64s, Rows, micros
from stormsift.engine.detector import Results
from stormsift.engine.keys import ClockKeys
from stormsift.lift import machine as mc
from stormsift.lift.engine import Engine
from stormsift.lift.log import SEPARATOR
from stormsift.lift.records import IS_LISTED, shown_columns
from stormsift.lift.settings import Settings
from stormsift.lift.tables import ALERTS, MATCHES, ORDERS, PASSAGES, SHIPS, STATIONS

_VERBS = ("alert", "order", "passage", "position")
_IDENTITY = ("site", "rule", "key", "start_time", "end_time")


def shown_key(keys: pa.Array) -> pa.Array:
    return pc.replace_substring(keys, SEPARATOR, ", ")


def _ids(matches: pa.RecordBatch) -> list[str]:
    parts = pc.binary_join_element_wise(*(matches[name].cast(pa.string()) for name in _IDENTITY), SEPARATOR)
    return [hashlib.blake2b(text, digest_size=16).hexdigest() for text in parts.cast(pa.binary()).to_pylist()]


def add_alerts(matches: pa.RecordBatch, out: Results, **columns: object) -> None:
    """Starts and ends are separate batches, and matches that agree in rule, key and times are one alert."""
    nothing = pa.nulls(matches.num_rows, pa.string())
    rows = ALERTS.rows(
        id=_ids(matches), site=matches["site"], rule=matches["rule"], key=matches["key"], raised_at=matches["end_time"],
        **({"severity": nothing, "events": nothing, "end_events": nothing} | columns),
    )  # fmt: skip
    if pc.count_distinct(rows["id"]).as_py() < rows.num_rows:
        folded = pa.table(rows).group_by("id", use_threads=False).aggregate([(n, "max") for n in rows.schema.names[1:]])
        rows = ALERTS.rows(**{name.removesuffix("_max"): folded[name].combine_chunks() for name in folded.column_names})
    out.add(ALERTS.name, rows)


class Findings:
    def __init__(self, engine: Engine, clocks: ClockKeys, settings: Settings) -> None:
        self._engine, self._clocks, self._settings = engine, clocks, settings
        self._nodes = [node for node, _ in engine.program.step_list]
        actions = [node.action for node in self._nodes]
        self._names = pa.array([node.text if node.kind == mc.RULE else None for node in self._nodes], pa.string())
        self._texts = pa.array([action and action.text for action in actions], pa.string())
        self._verbs = np.array([_VERBS.index(action.verb) if action else -1 for action in actions])
        self._lasting = np.array([node.lasting for node in self._nodes])
        self._shown = shown_columns(engine.program.forest)

    def events(self, refs: Int64s) -> pa.Array:
        """Each occurrence's records as a JSON array."""
        sizes, rows = self._engine.rows_of(refs)
        distinct, places = np.unique(rows, return_inverse=True)
        records = self._engine.log.whole(distinct)
        columns = {
            name: records[column] for name, column in self._shown.items() if records[column].null_count < len(records)
        }
        spelled = records["time"].view(pa.timestamp("us")).cast(pa.string())
        columns["time"] = pc.binary_replace_slice(pc.binary_replace_slice(spelled, 10, 11, "T"), 99, 99, "Z")
        if pc.any(listed := pc.equal(records[SOURCE], IS_LISTED)).as_py():
            columns["listed"] = pc.if_else(listed, True, None)
        offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
        lists = pa.ListArray.from_arrays(offsets, json_objects(pa.record_batch(columns)).take(places))
        return pc.binary_join_element_wise("[", pc.binary_join(lists, ","), "]", "")

    def _matches(self, reports: Rows) -> pa.RecordBatch:
        return MATCHES.rows(
            site=self._clocks.names(reports["site"].copy())["site"],
            rule=self._names.take(reports["step"].copy()),
            key=shown_key(self._engine.log.keys.names(reports["key"].copy())),
            start_time=reports["start"].copy(),
            end_time=reports["end"].copy(),
            events=self.events(reports["ref"]),
        )

    def write(self, reports: Rows, out: Results) -> None:
        what, verbs = reports["what"], self._verbs[reports["step"]]
        if len(matched := reports[what == mc.MATCHED]):
            matches = self._matches(matched)
            out.add(MATCHES.name, matches)
            out.counts["matches"] += len(matched)
            for verb, write in enumerate((self._alerts, self._orders, self._passages, self._positions)):
                if (chosen := verbs[what == mc.MATCHED] == verb).any():
                    write(matched[chosen], matches.filter(chosen), out)
        if len(ended := reports[(what == mc.ENDED) & (verbs == _VERBS.index("alert"))]):
            matches = self._matches(ended)
            add_alerts(matches, out, ended_at=ended["other"].copy(), end_events=matches["events"])
        if len(refused := reports[what == mc.REFUSED]):
            self._refuse(refused, out)

    def _alerts(self, reports: Rows, matches: pa.RecordBatch, out: Results) -> None:
        ended_at = pa.array(reports["end"].copy(), mask=self._lasting[reports["step"]]).cast(matches["end_time"].type)
        severity = self._texts.take(reports["step"].copy())
        add_alerts(matches, out, severity=severity, ended_at=ended_at, events=matches["events"])

    def _orders(self, reports: Rows, matches: pa.RecordBatch, out: Results) -> None:
        shared = {name: matches[name] for name in ("site", "rule", "key", "events")}
        command, expires_at = self._texts.take(reports["step"].copy()), reports["end"] + self._settings.order_expiry
        out.add(
            ORDERS.name,
            ORDERS.rows(id=_ids(matches), command=command, time=matches["end_time"], expires_at=expires_at, **shared),
        )

    def _records(self, rows: Int64s) -> pa.RecordBatch:
        """In any order, and null for -1."""
        distinct, places = np.unique(rows.clip(0), return_inverse=True)
        return self._engine.log.whole(distinct).take(pa.array(places, mask=rows < 0))

    def _passages(self, reports: Rows, matches: pa.RecordBatch, out: Results) -> None:
        rows = np.empty((len(STATIONS), len(reports)), np.int64)
        for step in np.unique(reports["step"]):
            chosen = reports["step"] == step
            for station, label in enumerate(self._nodes[step].stations):
                rows[station, chosen] = self._engine.ask(reports["ref"][chosen], label, mc.NEWEST)
        times = self._records(rows.ravel())["time"]
        columns = {f"{name}_at": times.slice(i * len(reports), len(reports)) for i, name in enumerate(STATIONS)}
        direction = self._texts.take(reports["step"].copy())
        out.add(PASSAGES.name, PASSAGES.rows(site=matches["site"], ship=matches["key"], direction=direction, **columns))

    def _positions(self, reports: Rows, matches: pa.RecordBatch, out: Results) -> None:
        records = self._records(self._engine.ask(reports["ref"], mc.EVERY, mc.NEWEST))
        rows = SHIPS.rows(
            site=matches["site"], ship=records["object"], place=records["group"], time=matches["end_time"]
        )
        numbered = pa.table({"site": rows["site"], "ship": rows["ship"], "row": np.arange(len(rows))}).drop_null()
        newest = numbered.group_by(["site", "ship"], use_threads=False).aggregate([("row", "max")])
        out.add(SHIPS.name, rows.take(micros(newest["row_max"])))

    def _refuse(self, reports: Rows, out: Results) -> None:
        def detail(rules: Sequence[str]) -> str:
            return (
                f"{self._settings.max_waiting} matches already wait at one step of {', '.join(rules)}, so this one "
                "cannot. Narrow the rule or its limits, or raise lift.max_waiting."
            )

        records = self._records(self._engine.ask(reports["ref"], mc.EVERY, mc.NEWEST))
        out.reject(records, "too_many_waiting", [detail(self._nodes[step].rules) for step in reports["step"]])

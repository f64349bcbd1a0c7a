"""The step over stored rows: road faults, then cases, then hits. Its work comes from two queues, which it empties."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

import msgspec
import pyarrow as pa

from stormsift.engine.detector import References
from stormsift.engine.pipeline import ALERTS, Outgoing
from stormsift.plates.cases import judge_plates
from stormsift.plates.casework import lock_decisions
from stormsift.plates.faults import find_faults
from stormsift.plates.network import DirectRoads
from stormsift.plates.references import same_tables
from stormsift.plates.settings import Settings
from stormsift.plates.tables import HITS
from stormsift.plates.text import NO_COLOR
from stormsift.stores.store import Store

_SEEN_COLOR = "lower(trim(q.plate_color))"
_SAME_PLATE = (
    "{0}.plate = q.plate AND ({0}.plate_color IS NULL OR q.plate_color IS NULL"
    f" OR {{0}}.plate_color = {_SEEN_COLOR} OR {_SEEN_COLOR} IN {NO_COLOR!r})"
)
_HITS = f"""
    SELECT DISTINCT ON (q.plate, q.camera, q.time) {", ".join(f"q.{name}" for name in HITS.schema.names[:-1])},
        coalesce(w.cause, c.status) AS cause, c.score, coalesce(w.note, c.reason) AS reason
    FROM plate_queue q
    LEFT JOIN plate_cases c ON {_SAME_PLATE.format("c")} AND c.status IN ('open', 'confirmed')
    LEFT JOIN plate_watchlist w ON {_SAME_PLATE.format("w")}
    WHERE w.cause = 'listed' OR q.time > c.opened_at OR (w.cause = 'confirmed' AND c.plate IS NULL)
    ORDER BY q.plate, q.camera, q.time, w.cause, c.score DESC"""


class Review:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._built: tuple[References, DirectRoads] | None = None

    def run(self, store: Store, references: References) -> Iterable[Outgoing]:
        """The transaction must see one state throughout: rows that sinks add meanwhile then stay in the queues."""
        plates = store.arrow("SELECT DISTINCT plate FROM plate_queue WHERE weighs")["plate"].chunks
        if hours := [hour for (hour,) in store.execute("SELECT DISTINCT hour FROM road_queue")]:
            plates += find_faults(store, hours, self._roads(references), self._settings)
            store.execute("DELETE FROM road_queue")
        if len(changed := pa.chunked_array(plates, pa.string()).unique()):
            lock_decisions(store)
            judge_plates(store, changed, self._roads(references), self._settings)
        hits = store.arrow(_HITS)
        if hits.num_rows:
            store.append(HITS.name, hits.select(HITS.schema.names))
        store.execute("DELETE FROM plate_queue")
        return self._alerts(hits)

    def _alerts(self, hits: pa.Table) -> Iterator[Outgoing]:
        for hit in hits.to_pylist():
            if hit["cause"] != "open" or hit["score"] >= self._settings.alert_score:
                sighting = msgspec.json.encode([hit["plate"], hit["camera"], hit["time"].timestamp()])
                name = "plate-hit-" + sha256(sighting).hexdigest()[:32]
                body = {"id": name, "pipeline": "plates", "kind": "plate_hit"}
                body |= {field: value for field, value in hit.items() if value is not None}
                yield Outgoing(ALERTS, name, msgspec.json.encode(body).decode())

    def _roads(self, references: References) -> DirectRoads:
        if not self._built or not same_tables(self._built[0], references):
            self._built = dict(references), DirectRoads(references, self._settings)
        return self._built[1]

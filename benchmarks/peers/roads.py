"""The cloned-plate rule in plain Python, for sightings in time order."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)

History = list[tuple[int, int]]
Conflict = tuple[str, str, int, str, int]


class Sighting(msgspec.Struct, gc=False):
    plate: str
    camera: str
    time: datetime


DECODER = msgspec.json.Decoder(Sighting)


class Roads:
    def __init__(self, limits: Path) -> None:
        names, *rows = limits.read_text().splitlines()
        self.cameras = names.split(",")
        self.ids = {name: number for number, name in enumerate(self.cameras)}
        self.min_micros = [[int(cell) for cell in row.split(",")] for row in rows]
        self.window = max(map(max, self.min_micros))

    def see(self, history: History, plate: str, camera_name: str, time: int) -> list[Conflict]:
        """Adds a sighting to its plate's history, and returns the conflicts that it makes."""
        camera = self.ids[camera_name]
        if (time, camera) in history:
            return []
        while history and time - history[0][0] >= self.window:
            del history[0]
        limits = self.min_micros[camera]
        conflicts = []
        for then, other in history:
            if then == time and (limits[other] or self.min_micros[other][camera]):
                conflicts.append(
                    (plate, self.cameras[min(other, camera)], time, self.cameras[max(other, camera)], time)
                )
            elif time - then < limits[other]:
                conflicts.append((plate, self.cameras[other], then, camera_name, time))
        history.append((time, camera))
        return conflicts

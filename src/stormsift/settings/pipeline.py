"""What every pipeline's section of the settings has."""

from pydantic import Field

from stormsift.decode.settings import InputSettings
from stormsift.settings.types import Duration, duration


class PipelineSettings(InputSettings):
    parallelism: int = Field(default=2, ge=1, le=256)
    """Detector tasks on Storm. Results do not depend on it."""
    lateness: Duration = duration("2s")
    """How far out of order a stream's records may arrive."""
    queues: list[str] = []
    """The queues to read, with a spout each. By default `stormsift.` and the pipeline's name."""
    keep_rejects: Duration | None = None
    """How long this pipeline's rows stay in `rejects`. Without it, for ever."""

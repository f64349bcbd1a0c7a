"""The settings that say how to read a pipeline's input."""

from stormsift.settings.types import Section


class InputSettings(Section):
    timezone: str = "UTC"
    """For times that carry no offset. By default, the top-level `timezone`."""
    format: str | None = None
    """A device preset."""
    fields: dict[str, str] = {}
    """Our name for a field = the input's name. Dots reach into JSON."""
    defaults: dict[str, str] = {}
    """Values for fields that records lack."""

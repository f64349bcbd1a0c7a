"""The HTTP intake: webhooks from cameras and readers, handed to the broker."""

from stormsift.intake.routes import router

__all__ = ["router"]

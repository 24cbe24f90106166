"""The step: one soft decision, checked and repaired."""

from turnstep.steps.selection.activity import Selector
from turnstep.steps.selection.errors import InvalidRequest, InvalidSelection, ModelRejected, ModelUnavailable
from turnstep.steps.selection.offer import Registry

__all__ = ["InvalidRequest", "InvalidSelection", "ModelRejected", "ModelUnavailable", "Registry", "Selector"]

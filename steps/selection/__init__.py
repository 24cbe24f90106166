"""The step: one soft decision, checked and repaired."""

from turnstep.steps.selection.errors import InvalidRequest, InvalidSelection, ModelRejected, ModelUnavailable
from turnstep.steps.selection.offer import Registry
from turnstep.steps.selection.selector import Selector

__all__ = ["InvalidRequest", "InvalidSelection", "ModelRejected", "ModelUnavailable", "Registry", "Selector"]

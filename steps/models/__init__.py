"""Three ways to ask a model, behind one interface."""

from turnstep.steps.config.settings import Api
from turnstep.steps.models.chat import Chat
from turnstep.steps.models.constrained import Constrained
from turnstep.steps.models.question import ModelApi
from turnstep.steps.models.responses import Responses

APIS: dict[Api, ModelApi] = {"chat": Chat(), "responses": Responses(), "json": Constrained()}

"""The lists of actions that conversations have sent, so that history need not hold one again for each selection."""

from cachetools import LRUCache
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from turnstep.schemas import limits
from turnstep.schemas.frozen import size_of
from turnstep.schemas.selection import UNKNOWN_DIGEST, CustomAction, SelectionRequest, digest_of

KEPT_BYTES = 8 * limits.MIB


class KeptActions:
    def __init__(self) -> None:
        self._lists: LRUCache[str, list[CustomAction]] = LRUCache(KEPT_BYTES, getsizeof=size_of)

    def restored(self, request: SelectionRequest) -> SelectionRequest:
        """The request with its actions. A miss is no fault: the conversation sends them again."""
        if request.actions_digest is None:
            return request
        if actions := request.options.custom_actions:
            # Under our own digest and not the sender's, so that no request can change what another is offered.
            self._lists[digest_of(actions)] = actions
            return request
        if request.actions_digest not in self._lists:
            raise ApplicationError(
                "this worker does not have the actions of that digest; send them as custom_actions",
                type=UNKNOWN_DIGEST,
                non_retryable=True,
                category=ApplicationErrorCategory.BENIGN,
            )
        options = request.options.model_copy(update={"custom_actions": self._lists[request.actions_digest]})
        return request.model_copy(update={"options": options})

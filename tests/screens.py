"""What a front end would have on show, given the events of a stream."""

from turnstep.schemas import DraftText, DraftWithdrawn


class Screen:
    def __init__(self):
        self.drafts, self.withdrawn = {}, []

    def take(self, event):
        """An event may be a model, or a name with its data."""
        match event:
            case DraftText(draft=name, delta=delta) | ("text", {"draft": name, "delta": delta}):
                assert delta
                self.drafts[name] = self.drafts.get(name, "") + delta
            case DraftWithdrawn(draft=name) | ("withdraw", {"draft": name}):
                self.withdrawn.append(self.drafts.pop(name))

    @property
    def shown(self):
        return list(self.drafts.values())

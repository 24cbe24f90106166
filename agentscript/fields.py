"""Reading a block's entries by name."""

from collections.abc import Collection, Iterable, Mapping

from turnstep.agentscript import syntax as s
from turnstep.agentscript.diagnostics import Report, quote


class Fields:
    """The fields of one block.

    `read` are those that matter here, and `ignored` those that matter only to Salesforce. `refused` are those that
    people put here by mistake and that it would be unsafe to skip, each with what to write instead.
    """

    def __init__(
        self,
        lines: Iterable[s.Line],
        where: str,
        report: Report,
        read: Collection[str],
        ignored: Collection[str] = (),
        refused: Mapping[str, str] | None = None,
    ) -> None:
        self.report = report
        self._entries = by_key(entries(lines, where, report), report)
        for key, entry in self._entries.items():
            if key in read or key in ignored or key.startswith("additional_parameter__"):
                continue
            problem = f"no field {quote(key)} in {where}"
            if refused and key in refused:
                report.error(entry.at, "misplaced", refused[key])
            # Skipping a misspelt `require_user_confirmation` would change what the agent does.
            elif meant := report.suggestion(key, read, likeness=0.8):
                report.error(entry.at, "misspelt-field", problem + meant)
            else:
                known = ", ".join(map(quote, read))
                report.warn(entry.at, "unknown-field", f"{problem}, so it is ignored; the fields read are {known}")

    def get(self, key: str) -> s.Entry | None:
        return self._entries.get(key)

    def body(self, key: str) -> list[s.Line]:
        entry = self.get(key)
        return body_of(entry, self.report) if entry else []

    def value(self, key: str) -> s.Value | None:
        entry = self.get(key)
        return value_of(entry, self.report) if entry else None

    def text(self, key: str) -> str | None:
        """A string or a template, in which `{! }` is plain text. An empty one counts as absent."""
        match value := self.value(key):
            case s.Scalar(value=str() as text):
                return text or None
            case s.Text():
                return str(value) or None
            case None | s.Invalid() | s.Scalar(value=None):
                return None
        self.report.error(value.at, "wrong-value", f"`{key}` takes text; put it in double quotes, or after a `|`")
        return None

    def flag(self, key: str) -> bool | None:
        match value := self.value(key):
            case s.Scalar(value=bool() as flag):
                return flag
            case s.Scalar(value=str() as text) if text.lower() in ("true", "false"):
                self.report.warn(value.at, "nonstandard", f"`{key}` takes {text.title()} without quotes")
                return text.lower() == "true"
            case None | s.Invalid():
                return None
            case s.Word(text=text) if text.lower() in ("true", "false"):
                self.report.error(value.at, "unknown-name", f"no name {quote(text)}; write `{text.title()}`")
            case _:
                self.report.error(value.at, "wrong-value", f"`{key}` takes True or False")
        return None


def entries(lines: Iterable[s.Line], where: str, report: Report) -> list[s.Entry]:
    """The lines of a block that holds no statements, and no named blocks."""
    found = []
    for line in lines:
        if not isinstance(line, s.Entry):
            report.error(line.at, "misplaced", f"{where} holds only `key: value` entries; check this line's indent")
        elif line.name is None:
            found.append(line)
        elif not isinstance(line.value, s.Invalid):
            report.error(line.at, "misplaced", f"a key in {where} is one word; only a top-level block has a name")
    return found


def by_key(found: Iterable[s.Entry], report: Report) -> dict[str, s.Entry]:
    keyed: dict[str, s.Entry] = {}
    for entry in found:
        if earlier := keyed.get(entry.key):
            message = f"{quote(entry.key)} is also on line {earlier.at[0]}, and this one replaces it; remove either"
            report.warn(entry.at, "duplicate", message)
        keyed[entry.key] = entry
    return keyed


def declared(lines: Iterable[s.Line], kind: str, report: Report) -> list[s.Entry]:
    """The entries of a block of declarations, where a repeated name is an error."""
    keyed: dict[str, s.Entry] = {}
    for entry in entries(lines, f"a block of {kind}s", report):
        if (first := keyed.setdefault(entry.key, entry)) is not entry:
            message = f"{kind} {quote(entry.key)} is already declared on line {first.at[0]}; rename or remove one"
            report.error(entry.at, "duplicate-name", message)
    return list(keyed.values())


def body_of(entry: s.Entry, report: Report) -> list[s.Line]:
    """The lines under an entry, or those that its short form `{ key: value }` stands for."""
    match entry.value:
        case s.Pairs(pairs=pairs):
            return [*(s.Entry(key.at, key.text, quoted=True, value=value) for key, value in pairs), *entry.body]
        case None | s.Invalid() | s.Items(items=[]):
            pass
        case _:
            message = f"{quote(entry.key)} is a block; its entries go on the following lines, indented"
            report.error(entry.value.at, "wrong-value", message)
    return entry.body


def value_of(entry: s.Entry, report: Report) -> s.Value | None:
    """An entry's one value, on its own line or alone on the next."""
    if isinstance(entry.value, s.Invalid):
        return entry.value
    values: list[s.Value] = [entry.value] if entry.value else []
    values += [line.value if isinstance(line, s.Bare) else s.Invalid(line.at) for line in entry.body]
    texts = [value for value in values if isinstance(value, s.Text)]
    if len(texts) == len(values) > 1:
        return s.Text(texts[0].at, [line for text in texts for line in text.lines])
    if len(values) > 1 or entry.default or not all(isinstance(line, s.Bare) for line in entry.body):
        message = f"{quote(entry.key)} takes one value and no statements; write a string or a `|` template"
        report.error(entry.at, "wrong-value", message)
        return s.Invalid(entry.at)
    return values[0] if values else None

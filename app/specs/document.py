"""The one way in for a spec of any format, and the reading of YAML."""

import re
from dataclasses import replace
from pathlib import Path

import yaml
from yaml.reader import Reader, ReaderError

from turnstep.app.specs.expansion import LimitedLoader, OverLimit
from turnstep.app.specs.metadata import XML_SUFFIXES, read_metadata
from turnstep.app.specs.nodes import Faults, Node, SpecError, way_out
from turnstep.schemas.limits import MIB
from turnstep.steps.salesforce.org import project_root

__all__ = ["Faults", "Node", "SpecError", "read_document", "way_out"]

SPEC_BYTES = MIB
_MERGE = "tag:yaml.org,2002:merge"
_NULL = "tag:yaml.org,2002:null"
_NO_BREAK_SPACE = re.compile(r"^[ -]*(\w+:)?\xa0", re.MULTILINE)
_NUMBER_SIGN = re.compile(r"[ \t]+(#\S*\d\S*)")


def read_document(path: Path) -> Node:
    """XML comes out under YAML's keys. Raises `SpecError` if there is no tree; lesser faults wait in its `faults`."""
    spec = _tree(path)
    return _with_cases_apart(spec) if project_root(path.parent) else spec


def _with_cases_apart(spec: Node) -> Node:
    """Salesforce checks no name before it runs a spec, so a project's have stale cases. One must not stop the rest."""
    cases = spec["testCases"]
    if not isinstance(cases.value, list):
        return spec
    end = min((node.key_at for node in spec.entries().values() if node.key_at > cases.key_at), default=None)
    own = spec.faults.split([case.at for case in cases.value], end)
    apart = [case.reporting_to(faults) for case, faults in zip(cases.value, own, strict=True)]
    return replace(spec, value=spec.entries() | {"testCases": replace(cases, value=apart)})


def _tree(path: Path) -> Node:
    try:
        with path.open("rb") as stream:
            data = stream.read(SPEC_BYTES + 1)
        if len(data) > SPEC_BYTES:
            raise SpecError(f"{path}: error: the spec is over the size limit of {SPEC_BYTES // MIB} MiB; split it")
        if path.suffix.lower() in XML_SUFFIXES:
            return read_metadata(data, Faults(path))
        if (root := yaml.compose(_trimmed(data), LimitedLoader)) is None:
            raise SpecError(f'{path}: error: the spec is empty; it needs "testCases"')
        return _Tree(Faults(path)).node(root, path.name, _place(root.start_mark))
    except OSError as error:
        raise SpecError(f"{path}: error: cannot read the file: {error.strerror}") from None
    except ReaderError as error:
        raise SpecError(f"{path}: error: {error.reason} at offset {error.position}; save it as UTF-8 text") from None
    except yaml.MarkedYAMLError as error:
        line, column = _place(error.problem_mark) if error.problem_mark else (1, 1)
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise SpecError(f"{path}:{line}:{column}: error: this is not valid YAML: {cause}; {_hint(error)}") from None
    except OverLimit as error:
        line, column = _place(error.mark)
        raise SpecError(f"{path}:{line}:{column}: error: {error}") from None


def _trimmed(data: bytes) -> str:
    """Nobody sees the blanks at a line's end, yet YAML keeps them in a block of text, and refuses a tab there."""
    text = Reader(data).buffer.removesuffix("\0")
    return "\n".join(line.rstrip(" \t\r") for line in text.split("\n"))


def _hint(error: yaml.MarkedYAMLError) -> str:
    """A tab and a no-break space both look like spaces."""
    text = (error.problem_mark and error.problem_mark.buffer) or ""
    if "'\\t'" in (error.problem or ""):
        return "indent with spaces"
    if found := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, found.end()) + 1
        return f"replace the no-break space in line {line} with a plain one"
    return "check the indentation, and quote text that holds : ? or {"


class _Tree:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._texts: dict[yaml.ScalarNode, str] = {}

    def node(self, source: yaml.Node, label: str, key_at: tuple[int, int]) -> Node:
        node = Node(self._faults, label, _place(source.start_mark), key_at, null=False)
        if isinstance(source, yaml.ScalarNode):
            return replace(
                node, value=self._text(source, node), quoted=source.style is not None, null=source.tag == _NULL
            )
        if isinstance(source, yaml.SequenceNode):
            return replace(node, value=[self.node(item, label, _place(item.start_mark)) for item in source.value])
        return replace(node, value=self._entries(source))

    def _text(self, source: yaml.ScalarNode, node: Node) -> str:
        """A scalar and the comment after it are read once, however many aliases repeat it."""
        if source not in self._texts:
            self._mind_number_sign(source, node)
            # JSON writes a character beyond U+FFFF as two escapes, which YAML leaves apart.
            self._texts[source] = source.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return self._texts[source]

    def _entries(self, source: yaml.Node) -> dict[str, Node]:
        merged: list[Node] = []
        own: dict[str, Node] = {}
        for key, value in source.value:
            at = _place(key.start_mark)
            name = self.node(key, "key", at).text()
            node = self.node(value, name, at)
            if key.tag == _MERGE:
                merged += node.items()
            elif name in own:
                node.key_fault(f'"{name}" is given twice; keep one, or begin a new item with "- "')
            else:
                own[name] = node
        return {name: node for item in reversed(merged) for name, node in item.entries().items()} | own

    def _mind_number_sign(self, source: yaml.ScalarNode, node: Node) -> None:
        """Without quotes, `Where is order #12?` would lose its number to a comment."""
        end = source.end_mark
        if source.style is None and (lost := _NUMBER_SIGN.match(end.buffer or "", end.pointer)):
            node.fault(f'YAML reads "{lost[1]}" as a comment; put the text in quotes, or a space after the #')


def _place(mark: yaml.Mark) -> tuple[int, int]:
    return mark.line + 1, mark.column + 1

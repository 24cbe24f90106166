"""Salesforce's XML metadata, `AiEvaluationDefinition` and `AiTestingDefinition`, as the tree of a YAML spec.

Both become the second generation's shape, with `inputs` and `scorers`. Expat is used directly, since ElementTree keeps
no line numbers.
"""

from dataclasses import dataclass, field, replace
from xml.parsers import expat

from turnstep.app.specs.expansion import LEVELS, VALUES
from turnstep.app.specs.nodes import Faults, Node, SpecError, way_out

XML_SUFFIXES = (".xml", ".aievaluationdefinition", ".aitestingdefinition")
_ROOTS = ("AiEvaluationDefinition", "AiTestingDefinition")
_HEADING = ["name", "description", "subjectType", "subjectName", "subjectVersion", "testScope", "testCase"]
_CHILDREN = {
    **dict.fromkeys(_ROOTS, _HEADING),
    "testCase": ["number", "inputs", "expectation", "scorer"],
    "inputs": ["utterance", "contextVariable", "conversationHistory", "promptInput"],
    "contextVariable": ["variableName", "variableValue"],
    "conversationHistory": ["role", "message", "topic", "index"],
    "promptInput": ["referenceName", "value"],
    "expectation": ["name", "label", "expectedValue", "parameter"],
    "scorer": ["name", "label", "expectedValue", "parameter"],
    "parameter": ["name", "value", "isReference"],
}
"""Any other element holds text."""
_KEYS = {
    "testCase": "testCases",
    "expectation": "scorers",
    "scorer": "scorers",
    "contextVariable": "contextVariables",
    "variableName": "name",
    "variableValue": "value",
    "expectedValue": "expected",
    "parameter": "parameters",
}


@dataclass
class _Element:
    tag: str
    at: tuple[int, int]
    text: list[str] = field(default_factory=list)
    children: "list[_Element]" = field(default_factory=list)


def read_metadata(data: bytes, faults: Faults) -> Node:
    root = _Parser(faults).parse(data)
    if root.tag not in _ROOTS:
        raise faults.fatal(root.at, f"<{root.tag}> is not a test spec, which begins with <{'> or <'.join(_ROOTS)}>")
    return _node(root, faults)


def _node(element: _Element, faults: Faults) -> Node:
    text = "\n".join(line.rstrip() for line in "".join(element.text).strip().split("\n"))
    node = Node(faults, element.tag, element.at, element.at, text, null=not text)
    if (known := _CHILDREN.get(element.tag)) is None:
        for child in element.children[:1]:
            faults.add(child.at, f'<{element.tag}> holds only text; write "<" as "&lt;"')
        return node
    if text:
        node.fault(f"<{element.tag}> holds only elements; put the text in one of {', '.join(known)}")
    lists: dict[str, list[Node]] = {}
    entries: dict[str, Node] = {}
    for child in element.children:
        key = _KEYS.get(child.tag, child.tag)
        if child.tag not in known:
            faults.add(child.at, f"no element <{child.tag}> in <{element.tag}>{way_out(child.tag, known)}")
        elif child.tag in _CHILDREN:
            lists.setdefault(key, []).append(_node(child, faults))
        elif key in entries:
            faults.add(child.at, f"<{child.tag}> is given twice; keep one")
        else:
            entries[key] = _node(child, faults)
    entries.pop("number", None)  # Cases are told apart by their lines.
    entries |= {key: replace(items[0], value=items) for key, items in lists.items()}
    return replace(node, value=entries, null=False)


class _Parser:
    def __init__(self, faults: Faults) -> None:
        self._faults, self._count = faults, 0
        self._open = [_Element("", (1, 1))]
        self._expat = expat.ParserCreate(namespace_separator=" ")
        self._expat.StartDoctypeDeclHandler = self._refuse_doctype
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = lambda _: self._open.pop()
        self._expat.CharacterDataHandler = lambda text: self._open[-1].text.append(text)

    def parse(self, data: bytes) -> _Element:
        try:
            self._expat.Parse(data, True)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise self._error(f"this is not valid XML: {cause}; {self._hint(cause)}") from None
        except (LookupError, ValueError) as error:
            raise self._error(f"cannot read the encoding that it declares: {error}; save it as UTF-8") from None
        return self._open[0].children[0]

    def _hint(self, cause: str) -> str:
        if cause == expat.errors.XML_ERROR_MISPLACED_XML_PI:
            return "remove all that stands before <?xml"
        if cause in (expat.errors.XML_ERROR_TAG_MISMATCH, expat.errors.XML_ERROR_NO_ELEMENTS) and self._open[1:]:
            return f"close the <{self._open[-1].tag}> of line {self._open[-1].at[0]}"
        return 'save it as UTF-8, and in text write "&" as "&amp;" and "<" as "&lt;"'

    def _refuse_doctype(self, *_: object) -> None:
        """Only a DOCTYPE can declare an entity, so without one nothing expands and no other file is read."""
        raise self._error("a spec may have no DOCTYPE, since entities are never expanded; remove it")

    def _start(self, name: str, _: object) -> None:
        self._count += 1
        if self._count > VALUES:
            raise self._error(f"the spec is past the limit of {VALUES} values; split it")
        if len(self._open) > LEVELS:
            raise self._error(f"the spec is past the limit of {LEVELS} levels; nest less deeply")
        element = _Element(name.rpartition(" ")[2], self._place())
        self._open[-1].children.append(element)
        self._open.append(element)

    def _place(self) -> tuple[int, int]:
        return self._expat.CurrentLineNumber, self._expat.CurrentColumnNumber + 1

    def _error(self, cause: str) -> SpecError:
        return self._faults.fatal(self._place(), cause)

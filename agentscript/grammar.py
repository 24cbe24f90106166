"""The grammar of Agent Script, and a parser with one method for each of its rules.

    block      := line*
    line       := (entry | statement | "- " line | TEMPLATE | expression) NEWLINE [INDENT block DEDENT]
    entry      := (NAME | STRING) [NAME] ":" ["->"] [TEMPLATE | value ["=" expression] [clauses]]
    value      := ["mutable" | "linked"] expression                   a type, `list[T]` too, reads as an expression
    statement  := ("if" | "else" "if") expression ":"  |  "else" ":"
                | "set" expression "=" expression
                | "run" expression [clauses]  |  "collect" expression  |  "transition" "to" expression [clauses]
                | "available" "when" expression
                | clauses
    clauses    := clause {"," (clause | binding)}
    clause     := "to" expression | "with" binding
    binding    := (NAME | STRING) "=" expression

    expression := operation ["if" operation "else" expression]
    operation  := operand {OPERATOR operand}                          bound by PRECEDENCE
    operand    := "not" operation | ("+" | "-" | "*") operand | atom {"." NAME | "[" expression "]" | arguments}
    arguments  := "(" [expression {"," expression}] ")"
    atom       := STRING | NUMBER | DATE | NAME | NAMESPACE | "..." | "(" expression ")"
                | "[" {expression ","} "]" | "{" {(NAME | STRING) ":" expression ","} "}"

Inside a template, `{!` expression `}` is the only markup. Keywords are contextual: a word before a colon is a key.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

from turnstep.agentscript import lexer
from turnstep.agentscript import syntax as s
from turnstep.agentscript.cursor import Cursor, Mistake, TooDeep
from turnstep.agentscript.diagnostics import Position, Report
from turnstep.schemas.limits import SCRIPT_NESTING

PRECEDENCE = {
    "or": 1,
    "and": 2,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "is"), 4),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", "/"), 6),
}
_NOT, _SIGN = 3, 7
_CONSTANTS = {"True": True, "False": False, "None": None}
_STATEMENTS = ("if", "elif", "elseif", "else", "set", "run", "collect", "transition", "available", "with", "to")

T = TypeVar("T")


def parse(report: Report) -> list[s.Line]:
    """The lines of a script. A line with a mistake is reported, and as much of it is kept as could be read."""
    return _Lines(report).block()


def lone_expression(line: s.TextLine) -> s.Value:
    """A line that is one expression and nothing else. Raises `Mistake`."""
    parser = _Expressions(lexer.interpolation(line, 0), (line.at[0], line.at[1] + len(line.text)))
    value = parser.whole_expression()
    if parser.token.text:
        raise parser.unexpected("the end of the expression")
    return value


def pieces(line: s.TextLine, depth: int) -> Iterator[str | tuple[str, s.Value | Mistake]]:
    """Split one line of a template into its text and, for each `{! }`, the markup and what it holds."""
    done = 0
    while (start := line.text.find("{!", done)) >= 0:
        yield line.text[done:start]
        row, column = line.at
        parser = _Expressions(lexer.interpolation(line, start + 2), (row, column + len(line.text)), depth)
        value: s.Value | Mistake
        try:
            value = parser.whole_expression()
            if parser.token.text != "}":
                raise parser.unexpected("the `}` that closes `{!` on the same line")
        except Mistake as mistake:
            value = mistake
            while parser.token.kind != "end":
                parser.take()
        done = parser.token.at[1] - column + 1
        yield line.text[start:done], value
    yield line.text[done:]


class _Expressions(Cursor):
    def whole_expression(self) -> s.Value:
        """An expression that is part of no other. A chain deepens the tree with no recursion, so it is measured."""
        value = self.expression()
        layer, depth = [value], self.depth
        while layer := [inner for outer in layer for inner in s.parts(outer)]:
            depth += 1
            if depth > SCRIPT_NESTING:
                raise TooDeep(layer[0].at)
        return value

    def expression(self) -> s.Value:
        value = self.operation(1)
        if not self.skip("if"):
            return value
        self.descend()
        condition = self.operation(1)
        self.expect("else")
        value = s.Choice(value.at, value, condition, self.expression())
        self.depth -= 1
        return value

    def operation(self, loosest: int) -> s.Value:
        value, depth = self.operand(), self.depth
        while (level := PRECEDENCE.get(self.token.text, 0)) >= loosest:
            value = s.Infix(value.at, [], [value])
            # The outermost run shares a level with the brackets around it, as a reader would count.
            if loosest > 1:
                self.descend()
            while PRECEDENCE.get(self.token.text) == level:
                operator = self.take().text
                value.operators.append("is not" if operator == "is" and self.skip("not") else operator)
                value.operands.append(self.operation(level + 1))
            self.depth = depth
        return value

    def operand(self) -> s.Value:
        depth = self.depth
        value: s.Value
        if self.token.text in ("not", "+", "-", "*"):
            _, operator, at, _ = self.take()
            self.descend()
            value = s.Prefix(at, operator, self.operation(_NOT if operator == "not" else _SIGN))
        else:
            value = self.atom()
        while self.token.text in (".", "[", "("):
            self.descend()
            match self.take().text:
                case "[":
                    value = s.Index(value.at, value, self.expression())
                    if self.token.text == ":":
                        raise Mistake(self.token.at, "there are no slices; take one item, as in `[0]` or `[-1]`")
                    self.expect("]")
                case "(":
                    value = s.Call(value.at, value, self.series(self.expression, ")"))
                case _ if self.token.kind == "name":
                    value = s.Member(value.at, value, self.token.text, self.take().at)
                case _:
                    raise self.unexpected("a name after `.`")
        self.depth = depth
        return value

    def atom(self) -> s.Value:
        kind, text, at, _ = self.token
        match kind:
            case "string":
                return s.Scalar(at, self.string())
            case "number":
                return s.Scalar(at, self.number())
            case "name":
                self.take()
                return s.Scalar(at, _CONSTANTS[text]) if text in _CONSTANTS else s.Word(at, text)
            case "namespace":
                return s.Namespace(at, self.take().text[1:])
            case "date":
                return s.Date(at, self.take().text)
            case "symbol" if self.skip("..."):
                return s.Slot(at)
            case "open":
                self.take()
            case _:
                raise self.unexpected("a value")
        self.descend()
        if text == "(":
            value = self.expression()
            self.expect(")")
        elif text == "[":
            value = s.Items(at, self.series(self.expression, "]"))
        else:
            value = s.Pairs(at, self.series(self.pair, "}"))
        self.depth -= 1
        return value

    def pair(self) -> tuple[s.Word, s.Value]:
        key = s.Word(self.token.at, self.key("a key"))
        self.expect(":")
        return key, self.expression()

    def series(self, item: Callable[[], T], closer: str) -> list[T]:
        items = []
        while not self.skip(closer):
            items.append(item())
            if self.token.text != closer and not self.skip(","):
                raise self.unexpected(f"`,` or `{closer}`")
        return items


class _Lines(_Expressions):
    def __init__(self, report: Report) -> None:
        super().__init__(lexer.tokens(report.lines, report), (len(report.lines), 1))
        self.report = report

    def block(self) -> list[s.Line]:
        lines: list[s.Line] = []
        while self.token.kind not in ("dedent", "end"):
            depth, before, sound = self.depth, len(lines), True
            try:
                self.line(lines)
                if self.token.kind != "newline":
                    raise self.unexpected("the end of the line")
            except Mistake as mistake:
                self.report.error(mistake.at, "syntax", mistake.message)
                sound = False
            while self.take().kind not in ("newline", "end"):
                pass
            self.depth = depth
            if self.token.kind == "indent":
                self.indented(lines, lines[before] if len(lines) > before else None, sound)
        return lines

    def indented(self, lines: list[s.Line], owner: s.Line | None, sound: bool) -> None:
        at, depth = self.take().at, self.depth
        # An `if` and its branch are two levels of the agent's tree, which has to fit a JSON encoder's depth.
        self.depth += isinstance(owner, s.Arm)
        self.descend()
        body = self.block()
        self.depth = depth
        self.take()
        match owner:
            case s.Entry(value=s.Scalar()) | s.Command(verb="transition"):
                pass
            case s.Entry() | s.Command() | s.Arm() | s.Bullet():
                owner.body += body
                return
        if sound:
            self.report.warn(at, "indentation", "the line above opens no block; align this line with it")
            lines += body

    def line(self, lines: list[s.Line]) -> None:
        """Each node is added before its parts are read, so a mistake still leaves a name declared and a body owned."""
        kind, text, at, template = self.token
        if template:
            lines.append(s.Bare(self.take().at, template))
        elif kind in ("name", "string") and self.ahead.text == ":" and text != "else":
            self.entry(lines)
        elif text in _STATEMENTS:
            self.statement(lines)
        elif kind == "name" and self.ahead.kind in ("name", "stray", "string") and text not in _CONSTANTS:
            self.entry(lines)
        elif text == "-" and (self.ahead.kind == "newline" or self.ahead.at != (at[0], at[1] + 1)):
            lines.append(bullet := s.Bullet(self.take().at, []))
            self.descend()
            if self.token.kind != "newline":
                self.line(bullet.body)
        else:
            value = self.whole_expression()
            if text == "@utils" and self.token.text == "to":
                raise Mistake(at, "as a statement, write `transition to`; as a tool, put `name:` before this")
            if kind == "name" and self.token.text == ":":
                raise Mistake(at, "a key has only A-Z, a-z, 0-9 and _; put any other in double quotes")
            lines.append(s.Bare(at, value))

    def entry(self, lines: list[s.Line]) -> None:
        kind, _, at, _ = self.token
        entry = s.Entry(at, self.key("a key"), quoted=kind == "string", value=s.Invalid(at))
        if self.token.kind in ("name", "string"):
            entry.name = self.key("a name")
        if self.token.kind == "stray" and self.ahead.text == ":":
            raise self.unexpected("a name")
        if self.token.text != ":" and self.token.kind != "newline":
            if entry.key in ("for", "while"):
                raise Mistake(at, "there are no loops; go through a list in an action, or start text with `|`")
            raise Mistake(at, "this is neither `key: value` nor a statement; text for the model starts with `|`")
        lines.append(entry)
        self.expect(":")
        self.skip("->")
        if self.token.kind in ("newline", "template"):
            entry.value = self.take().template if self.token.template else None
            return
        if self.token.text in ("mutable", "linked"):
            entry.modifier = self.take().text
        value = self.whole_expression()
        if isinstance(value, s.Word) and self.token.kind in ("name", "stray") and self.token.text not in ("to", "with"):
            raise Mistake(value.at, "put text in double quotes; before a type, only `mutable` or `linked` may stand")
        entry.value = value
        if self.skip("="):
            entry.default = self.whole_expression()
        self.clauses(entry.body)

    def statement(self, lines: list[s.Line]) -> None:
        _, word, at, _ = self.token
        if word in ("with", "to"):
            self.clauses(lines)
            return
        self.take()
        match word:
            case "if" | "elif" | "elseif" | "else":
                lines.append(arm := s.Arm(at, word != "if", s.Invalid(at)))
                if word not in ("if", "else"):
                    self.report.error(at, "syntax", f"there is no `{word}`; write `else if`")
                condition = self.whole_expression() if word != "else" or self.skip("if") else None
                self.expect(":")
                if self.token.kind != "newline":
                    raise Mistake(self.token.at, f"the body of `{word}` goes on the following lines, indented")
                arm.condition = condition
            case "set":
                target = self.whole_expression()
                if (self.ahead.text == "=" and self.token.text != "=") or self.token.text == "==":
                    raise Mistake(self.token.at, "assign with a plain `=`")
                self.expect("=")
                lines.append(s.Assignment(at, target, self.whole_expression()))
            case "available":
                self.expect("when")
                if self.token.text == ":":
                    raise Mistake(self.token.at, "`available when` takes no colon; put the condition right after it")
                start = self.token.at
                lines.append(s.AvailableWhen(at, self.whole_expression(), self.written_since(start)))
            case "transition":
                self.expect("to")
                lines.append(command := s.Command(at, "transition", self.whole_expression()))
                self.skip(",")
                self.clauses(command.body)
            case _:
                lines.append(command := s.Command(at, "run" if word == "run" else "collect", s.Invalid(at)))
                command.target = self.whole_expression()
                self.clauses(command.body)

    def clauses(self, lines: list[s.Line]) -> None:
        more = self.token.text in ("to", "with")
        while more:
            at = self.token.at
            if self.ahead.text != "=" and self.skip("to"):
                lines.append(s.To(at, self.whole_expression()))
            else:
                if self.ahead.text != "=":
                    self.skip("with")
                at, name = self.token.at, self.key("a bare name, as in `with name=value`")
                self.expect("=")
                lines.append(s.With(at, name, self.whole_expression()))
            more = self.skip(",") or self.token.text in ("to", "with")

    def written_since(self, start: Position) -> str:
        written = list(self.report.lines[start[0] - 1 : self.token.at[0]])
        written[-1] = written[-1][: self.token.at[1] - 1]
        written[0] = written[0][start[1] - 1 :]
        return " ".join(line.strip().removesuffix("\\").rstrip() for line in written)

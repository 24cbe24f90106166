import re

import pytest

from turnstep.agentscript.fragments import expression
from turnstep.workflows.turn.expressions import EvaluationError, evaluate

WRONG_TYPES = ["None > 1", '"a" - 1', '"a" + 1', "[1] + None", '"a" * None', "-None", "len(3)", "min(3)", "[*3]"]


@pytest.mark.parametrize("source", [*WRONG_TYPES, "max([])", "[1][2]", '"a"[2]', "[1][None]"])
def test_a_mistake_is_told_without_pythons_words_and_with_a_way_out(source):
    with pytest.raises(EvaluationError, match=r"; (give|check|test) ") as raised:
        evaluate(expression(source), {})
    assert not re.search(r"NoneType|\b(str|int|float|operand|iterable|instances|index|indices)\b", str(raised.value))

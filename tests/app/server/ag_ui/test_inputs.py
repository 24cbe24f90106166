import pytest
from ag_ui.core import ResumeEntry

from turnstep.app.server.ag_ui.inputs import verdict


def entry(payload, status="resolved", to="q"):
    return ResumeEntry(interrupt_id=to, status=status, payload=payload)


YES = {"approved": True}
NEARLY = [None, True, "yes", [YES], {}, {"approved": 1}, {"approved": "true"}, {"approved": False}, YES | {"amount": 5}]


@pytest.mark.parametrize(
    ("resume", "approved"),
    [
        ([entry(YES)], True),
        ([entry(YES, to="another")], None),
        ([entry(YES, "cancelled")], False),
        ([entry(YES), entry({"approved": False})], False),
        *(([entry(payload)], False) for payload in NEARLY),
    ],
)
def test_only_a_resolved_and_exact_payload_approves(resume, approved):
    assert verdict(resume, "q", moved_on=False) is approved

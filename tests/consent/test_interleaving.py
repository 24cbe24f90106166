"""Every run of an action that needs consent has exactly one earlier yes, given after its question, for its inputs."""

import os

import pytest

from tests.consent.interleaving import play
from tests.consent.stepping_in import SteppingIn
from tests.promises.test_stored import replay

SEEDS = range(int(os.environ.get("CONSENT_SEEDS", "1")))


@pytest.mark.parametrize("lean", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
async def test_what_runs_is_what_was_agreed_to_however_requests_interleave(temporal, queue, tmp_path, seed, lean):
    played = await play(temporal, queue, tmp_path, seed=seed, lean=lean, steps=20, rules=SteppingIn)
    print(f"{played.taken.total()} steps, {len(played.runs)} runs, {len(played.ledger)} refunds: {dict(played.taken)}")
    assert played.faults == {}
    assert sorted(played.ledger, key=str) == sorted(played.honest, key=str) != []
    assert len(played.runs) > 3
    for history in played.runs:
        await replay(history)

"""Projects laid out as the `sf` command makes them."""

import json
import os
import textwrap
from pathlib import Path

from tests import forks

DEFAULT = "force-app/main/default"
SCRIPT = """\
config:
  developer_name: "{name}"
start_agent desk:
  description: "Answers the guests"
  reasoning:
    instructions: |
      You are {bundle}.
"""
SPEC = """\
name: {title}
subjectType: AGENT
subjectName: {subject}
testCases:
  - utterance: {utterance}
    expectedTopic: {topic}
    expectedActions: []
"""
METADATA = """\
<?xml version="1.0" encoding="UTF-8"?>
<AiEvaluationDefinition xmlns="http://soap.sforce.com/2006/04/metadata">
    <name>{title}</name>
    <subjectName>{subject}</subjectName>
    <subjectType>AGENT</subjectType>
    <testCase>
        <expectation><expectedValue>{topic}</expectedValue><name>topic_sequence_match</name></expectation>
        <expectation><expectedValue>[]</expectedValue><name>action_sequence_match</name></expectation>
        <inputs><utterance>{utterance}</utterance></inputs>
        <number>1</number>
    </testCase>
</AiEvaluationDefinition>
"""


class Folder:
    def __init__(self, root):
        self.root = root
        self.packages("force-app")
        self.write(".forceignore", "# As `sf project generate` begins it\npackage.xml\n**/__tests__/**\n")
        (root / DEFAULT).mkdir(parents=True)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return Path(path)

    def packages(self, *paths):
        self.write("sfdx-project.json", json.dumps({"packageDirectories": [{"path": path} for path in paths]}))

    def agent(self, bundle, name=None, *, under=DEFAULT, script=None, more=""):
        folder = f"{under}/aiAuthoringBundles/{bundle}"
        self.write(f"{folder}/{bundle}.bundle-meta.xml", "<AiAuthoringBundle/>")
        script = script or SCRIPT.format(name=name or bundle, bundle=bundle)
        return self.write(f"{folder}/{bundle}.agent", script + more)

    def spec(self, path, subject, utterance="Hello", topic="desk"):
        form = METADATA if path.endswith(".xml") else SPEC
        title = Path(path).name.partition(".")[0]
        return self.write(path, form.format(title=title, subject=subject, utterance=utterance, topic=topic))

    def run(self, *arguments, model, temporal, typed="", status=0, within=".", **variables):
        settings = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal, "NO_COLOR": "1"} | variables
        done = forks.run(forks.TURNSTEP, *arguments, typed=typed, cwd=self.root / within, env=settings)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done

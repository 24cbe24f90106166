"""Salesforce's XML is read safely, as the tree of a YAML spec."""

import pytest

from turnstep.app.specs.document import SpecError, read_document

XML = """\
<?xml version="1.0" encoding="UTF-8"?>
<{root} xmlns="http://soap.sforce.com/2006/04/metadata">
    <name>Bank</name>
    <subjectName>bank</subjectName>
    <testCase>
        <number>1</number>
        <inputs><utterance>What&apos;s <![CDATA[<mine>]]>?</utterance></inputs>
    </testCase>
</{root}>
"""


@pytest.mark.parametrize("root", ["AiEvaluationDefinition", "AiTestingDefinition"])
def test_both_types_give_their_subject_and_their_cases_with_lines(tmp_path, root):
    (path := tmp_path / f"Bank.{root}-meta.xml").write_text(XML.format(root=root))
    document = read_document(path)
    document.faults.raise_any()
    [case] = document["testCases"].items()
    assert (document["subjectName"].text(), case.at) == ("bank", (5, 5))
    assert case["inputs"].items()[0]["utterance"].text() == "What's <mine>?"


def inside(text):
    return f"<AiTestingDefinition>\n{text}\n</AiTestingDefinition>".encode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'\n<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', r":2:\d+: error: a spec may have no DOCTYPE"),
        ('<!DOCTYPE a SYSTEM "other.dtd"><a/>'.encode("utf-16"), "may have no DOCTYPE"),
        (b"<Flow/>", ":1:1: error: <Flow> is not a test spec"),
        (b"", ":1:1: error: this is not valid XML"),
        (b'\n<?xml version="1.0"?><a/>', r"remove all that stands before <\?xml"),
        (b'<?xml version="1.0" encoding="nope"?><a/>', "cannot read the encoding"),
        (inside("<name>A & B</name>"), r':2:\d+: error: .* write "&" as "&amp;"'),
        (inside("<testCase>"), r":3:\d+: error: .*close the <testCase> of line 2"),
        (inside("<testcase/>"), ':2:1: error: no element <testcase> in <AiTestingDefinition>; did you mean "testCase"'),
        (inside("<name/><name/>"), ":2:8: error: <name> is given twice"),
        (inside("<name>a <b>c</b></name>"), ":2:9: error: <name> holds only text"),
        (inside("<testCase>Hi</testCase>"), ":2:1: error: <testCase> holds only elements"),
        (inside("<a>" * 300), "past the limit of 200 levels"),
        (inside(" " * 2**20), "over the size limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_xml_is_refused_with_its_line_and_cause(tmp_path, data, message):
    (path := tmp_path / "spec.xml").write_bytes(data)
    with pytest.raises(SpecError, match=message):
        read_document(path).faults.raise_any()

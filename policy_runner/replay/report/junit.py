"""JUnit XML: one test case for each bag."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from policy_runner.replay.request import ReplayResult

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(results: Sequence[ReplayResult], bundle: str) -> bytes:
    errors = sum(bool(result.error) for result in results)
    failures = sum(result.passed is False for result in results) - errors
    counts = {"tests": str(len(results)), "failures": str(failures), "errors": str(errors)}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="policy-runner replay")
    for result in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname=_clean(bundle), name=_clean(str(result.bag))
        )
        details = _clean("\n".join([result.verdict, *result.findings(), *result.warnings]))
        if result.passed is False:
            kind = "error" if result.error else "failure"
            ElementTree.SubElement(case, kind, message=_clean(result.verdict)).text = details
        else:
            ElementTree.SubElement(case, "system-out").text = details
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _clean(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)

"""Runs one of CPython's test modules, and reports as Go's -test.v=test2json does."""

import os
import sys
import tempfile
import traceback
import unittest
from test import support


class Report(unittest.TestResult):
    def report(self, outcome, test, detail=""):
        name = test.id().replace(" ", "_")  # a fixture or a subtest has spaces in its id
        print(f"{detail}\x16--- {outcome}: {name}", flush=True)

    def addSuccess(self, test):
        self.report("PASS", test)

    def addExpectedFailure(self, test, err):
        self.report("PASS", test)

    def addSkip(self, test, reason):
        self.report("SKIP", test, reason + "\n")

    def addUnexpectedSuccess(self, test):
        super().addUnexpectedSuccess(test)
        self.report("FAIL", test, "unexpected success\n")

    def addError(self, test, err):
        super().addError(test, err)
        self.report("FAIL", test, "".join(traceback.format_exception(*err)))

    addFailure = addError

    def addSubTest(self, test, subtest, err):
        if err:
            self.addError(test, err)


def main():
    # As "python3 -m test" has it: no optional resources, such as the network.
    support.use_resources = []
    support.verbose = 0
    result = Report()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        unittest.defaultTestLoader.loadTestsFromName("test." + sys.argv[1]).run(result)
        os.chdir("/")
    print("\x16PASS" if result.wasSuccessful() else "\x16FAIL")
    return not result.wasSuccessful()


if __name__ == "__main__":
    sys.exit(main())

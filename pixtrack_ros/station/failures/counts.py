"""Passes and failures since a node started, for /diagnostics."""

import re
from collections import Counter

_MAX_KEY_COUNT, _MAX_WORD_COUNT = 100, 8


class OutcomeCounts:
    def __init__(self) -> None:
        self.values: Counter[str] = Counter(passed=0, failed=0)

    def add_pass(self, kind: str) -> None:
        self.values.update(["passed", f"passed.{kind}"])

    def add_failure(self, kind: str, cause: str) -> None:
        key = f"failed.{kind}.{cause}"
        if key not in self.values and len(self.values) >= _MAX_KEY_COUNT:
            key = f"failed.{kind}.other"
        self.values.update(["failed", key])

    def add_job(self, name: str, failure_message: str) -> None:
        """An empty `failure_message` is a pass. Its first words, without numbers, are the cause."""
        if failure_message:
            words = re.findall(r"[a-z_]+", re.sub(r"\d[\d.e+-]*", "", failure_message.lower()))
            self.add_failure(name, "_".join(words[:_MAX_WORD_COUNT]))
        else:
            self.add_pass(name)

"""Keeps each entry's outcomes as they come, so that a long run can be resumed."""

import json

from tests.conformance.verdicts import Outcome, Verdict


class Journal:
    """A line for each entry that was judged with some settings. With no path, nothing is kept."""

    def __init__(self, path, settings):
        self._path, self._settings = path, list(settings)
        self.results = {}
        for line in path.read_text().splitlines() if path and path.exists() else ():
            written_with, name, outcomes = json.loads(line)
            if written_with == self._settings:
                self.results.setdefault(name, {}).update(
                    {backend: Outcome(Verdict[v], detail) for backend, v, detail in outcomes}
                )

    def add(self, name, outcomes):
        self.results.setdefault(name, {}).update(outcomes)
        if self._path:
            rows = [[backend, o.verdict.name, o.detail] for backend, o in outcomes.items()]
            with self._path.open("a") as file:
                print(json.dumps([self._settings, name, rows]), file=file)

import json
import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

COLLECTOR = Path(sys.executable).with_name("collector")
CHECKOUT = Path(__file__).parents[3]

traces_calls = pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
has_gil = pytest.mark.skipif(not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="needs a GIL")


class Lab:
    """A folder with a script `job.py`, and its trace."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, source, name="job.py"):
        (self.folder / name).write_text(textwrap.dedent(source).lstrip())

    def run(self, *command, **variables):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("TICKSCOPE")} | variables
        return subprocess.run(
            command, cwd=self.folder, env=environment, check=False, capture_output=True, text=True, timeout=120
        )

    def record(self, source, options="", status=0, python=("job.py",), **variables):
        self.write(source)
        command = [COLLECTOR, "run", "-o", "trace.tick", *options.split(), "--", sys.executable, *python]
        done = self.run(*command, **variables)
        assert done.returncode == status, done.stderr
        return done

    def ask(self, question, options=""):
        done = self.run(COLLECTOR, question, "trace.tick", *shlex.split(options), "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def events(self, name=None):
        return [it for it in self.ask("dump", "--count 1000000") if name in (None, it["name"])]

    def place(self, name):
        [row] = [row for row in self.ask("report") if row["name"] == name]
        return Path(row["file"]).name, row["line"]

    def counts(self, options=""):
        return {row["name"]: row["count"] for row in self.ask("report", options)}

    def paths(self, options=""):
        """How often each path of zones was called, as `a/b`."""
        found, path = {}, []
        for row in self.ask("report", "--tree " + options):
            path[row["depth"] :] = [row["name"]]
            found["/".join(path)] = row["count"]
        return found

    def paths_below(self, root, options=""):
        found = self.paths(options).items()
        return {("/" + path).split(f"/{root}/", 1)[1]: count for path, count in found if f"/{root}/" in "/" + path}


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)

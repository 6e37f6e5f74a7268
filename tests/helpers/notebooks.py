"""A notebook as IPython runs it: cells share one `__main__`, and their source is in linecache."""

import linecache
import sys
from textwrap import dedent
from types import ModuleType
from uuid import uuid4


class Notebook:
    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self._module = ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", self._module)

    def run_cell(self, source):
        """Execute `source`, and return the module that holds the notebook's globals."""
        source, file_name = dedent(source), f"<ipython-input-{uuid4().hex}>"
        entry = (len(source), None, source.splitlines(keepends=True), file_name)
        self._monkeypatch.setitem(linecache.cache, file_name, entry)
        exec(compile(source, file_name, "exec"), vars(self._module))
        return self._module

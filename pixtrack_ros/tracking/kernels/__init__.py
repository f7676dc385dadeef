"""The inner loops, in Cython's pure Python mode. `setup.py` compiles them; there is no fallback.

A `.pxd` file beside a kernel lists the C functions that it calls, and those that it exports.
"""

from importlib.util import find_spec
from pathlib import Path

for _source in Path(__file__).parent.glob("[a-z]*.py"):
    _spec = find_spec(f"{__name__}.{_source.stem}")
    if _spec and _spec.origin == str(_source):
        raise ImportError(
            f"the kernel {_source} is not compiled for this Python: run `make build`, "
            "`pip install --editable .` or `colcon build`"
        )

import re
from pathlib import Path
from pkgutil import resolve_name

from clips import python

from counterflow import catalog


def test_every_lazy_name_exists():
    sources = Path(catalog.__file__).parent.rglob("*.py")
    names = [name for path in sources for name in re.findall(r'lazy\("([\w.]+:[\w.]+)"\)', path.read_text("utf-8"))]
    assert len(names) > 20 and all(callable(resolve_name(name)) for name in names)


def test_the_specs_import_no_torch():
    script = (
        "import sys, counterflow.catalog as c; sys.exit('torch' in sys.modules or len(c.METHODS) != len(c.FOLDERS))"
    )
    assert python("-c", script).returncode == 0

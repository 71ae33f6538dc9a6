"""Loaded once by the process that `forking` forks, so that no command has to."""

import gc
import pkgutil
from importlib import import_module

import backstory
from backstory.learning import patterns
from backstory.model.redaction.redact import Redactor

LIBRARIES = "genai_prices.data httpcore isal.isal_zlib rich.console ruamel.yaml tantivy".split()

for name in LIBRARIES:
    import_module(name)
for package in ("cli", "services"):
    folder = f"{backstory.__path__[0]}/{package}"
    for module in pkgutil.walk_packages([folder], f"backstory.{package}."):
        import_module(module.name)
for lazy in [each for each in gc.get_objects() if type(each) is patterns._Lazy]:
    assert lazy.pattern
Redactor().value({"command": "export TOKEN=abc", "password": "x"})
gc.freeze()

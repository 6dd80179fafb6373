"""The sections for systems that the runtime does not implement.

Each module here is named as its section, and has a `ProtocolSection` class as `SECTION`.
"""

import importlib
import pkgutil

from leaseproof.timing.file.keys import ProtocolSection


def other_systems() -> dict[str, type[ProtocolSection]]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}").SECTION for name in names}

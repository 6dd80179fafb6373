"""Fenced leases, a loop supervisor and a turn lock, for threads and asyncio."""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so that a check never waits for asyncio.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

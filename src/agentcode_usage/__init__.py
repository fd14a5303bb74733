"""What coding agents spent, what quota is left, and who may do what.

`__init__.pyi` lists the public names. Each is imported on first use, so a report never loads pydantic or mcp.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

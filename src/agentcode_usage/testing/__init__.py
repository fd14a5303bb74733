"""The kit for plugin authors. It works with any test runner, and `__init__.pyi` lists its names."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

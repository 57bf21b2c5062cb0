"""MRI reconstruction with a proved limit on how much an error is amplified.

`__init__.pyi` lists the public names. Each is imported when it is first used.
"""

import lazy_loader

from parsrecon.version import VERSION

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = VERSION

"""The exceptions and warnings of the package. Their text is the compiler's."""

import re

_CODE = re.compile(r"\berror: .* \[([a-z-]+)\]$", re.MULTILINE)


class Error(Exception):
    """The base of tilec's own exceptions."""

    @property
    def code(self) -> str | None:
        """The first error's diagnostic code, such as "bounds"."""
        found = _CODE.search(str(self))
        return found[1] if found else None


class ToolchainError(Error):
    """The `tilec` command or its runtime library is missing or does not work."""


class CompileError(Error):
    """The compiler refused the source or its options."""


class Fault(Error):
    """A kernel stopped at run time."""


class TileWarning(UserWarning):
    """A warning of the compiler or the simulator."""

"""Files that a wheel carries inside the package, and a checkout outside it."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

SCRIPT = _ROOT / "addon" / "stable_tools.py"
DEMO = _ROOT / "recordings" / "opencodex-eight-turns.mitm"

"""Checks that a long command makes before it starts, so that it does not fail at its end."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.recording import is_recording
from mr_slam_descriptors.recordings.rig_files import holds_sensor_files
from mr_slam_descriptors.settings import Settings


def require_extra(extra: str, libraries: Sequence[str]) -> None:
    """Refuse to go on unless the libraries of one of the package's extras are installed."""
    if missing := ", ".join(name for name in libraries if not find_spec(name)):
        raise InputError(f"this needs {missing}; in the checkout, pip install '.[{extra}]'")


def check_out(path: Path, may_exist: bool) -> None:
    """Refuse an --out file that cannot be created, or that exists and may not be replaced."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path}: cannot be written; name a file in a folder that exists")
    if path.exists() and not may_exist:
        raise InputError(f"{path}: exists; choose another name, or give --overwrite")


def check_not_overwritten(source: Path, out: Path) -> None:
    """Refuse an --out file that is also the command's input."""
    if source.resolve() == out.resolve():
        raise InputError(f"{source}: is both read and written; give --out another name")


def check_calibration_used(calibration: str, sources: Sequence[Path]) -> None:
    """Refuse a --calibration unless one of `sources` is a recording that needs it."""
    named = Settings(calibration=calibration).for_one_robot().override_calibration
    recordings = filter(is_recording, sources)
    if calibration and not any(named or not holds_sensor_files(path) for path in recordings):
        raise InputError(
            f"--calibration {calibration} would have no effect, as it serves only recordings "
            "that hold no calibration"
        )

"""Which single-board computer this is, as its firmware says."""

from pathlib import Path

DEVICE_TREE = Path("/proc/device-tree")


def board_name() -> str | None:
    """Such as "Raspberry Pi 5 Model B Rev 1.0". A desktop has none."""
    path = DEVICE_TREE / "model"
    return path.read_text().rstrip("\0") if path.exists() else None


def is_raspberry_pi() -> bool:
    """Whether this is one, of any model."""
    return (board_name() or "").startswith("Raspberry Pi")

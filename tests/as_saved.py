"""Small made-up files, each as some camera, ground station or survey program saves it."""

from pathlib import Path

AS_SAVED = Path(__file__).parent / "fixtures" / "as-saved"

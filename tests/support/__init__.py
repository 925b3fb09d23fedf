"""What the tests share: model builders, oracles and stand-in boards."""

from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent

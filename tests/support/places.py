"""Where the checkout and the material beside it lie."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"
SCRIPTS = Path(__file__).with_name("scripts")  # programs that tests run in a process of their own

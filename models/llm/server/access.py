"""Who may talk to the server, and how much."""

import hmac
import re
from dataclasses import dataclass, field

from ttc.hardware.errors import InputError

LOOPBACK = "127.0.0.1"
_LOCAL_NAMES = (LOOPBACK, "localhost")


@dataclass(frozen=True)
class Access:
    host: str = LOOPBACK
    api_key: str | None = field(default=None, repr=False)
    max_body_bytes: int = 1 << 20
    max_queue: int = 64  # requests beyond those that the batch has places for

    def __post_init__(self) -> None:
        if self.api_key is not None and not re.fullmatch(r"[!-~]+", self.api_key):
            raise InputError("an API key needs one or more visible ASCII characters, and no spaces")
        if self.host not in _LOCAL_NAMES and not self.api_key:
            cause = f"on '{self.host}', anyone who reaches this computer could use the model"
            raise InputError(cause, remedy=f"Give --api-key, or leave --host at {LOOPBACK}.")

    @property
    def address(self) -> str:
        return LOOPBACK if self.host in _LOCAL_NAMES else self.host

    def takes_host(self, header: str) -> bool:
        """Another name in Host means a foreign page whose name was made to resolve to this computer."""
        return self.address != LOOPBACK or re.sub(r":\d+$", "", header).lower() in _LOCAL_NAMES

    def takes_key(self, header: str) -> bool:
        scheme, _, key = header.partition(" ")
        if not self.api_key:
            return True
        return scheme.lower() == "bearer" and hmac.compare_digest(key.strip().encode(), self.api_key.encode())

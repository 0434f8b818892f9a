"""When to record a trace, and which of its inputs it should use where they lie."""

from collections.abc import Collection, Sequence

STEADY_CALLS = 16  # after so many calls with one tensor, an input that has been copied is worth a new recording
MOST_MISSES = 3  # calls that wait for a donated input to come back, before the trace gets a copy of it


class Pinning:
    """A replay uses the addresses of its recording. So an input is *pinned*, and ends the trace when it is another
    tensor; or it is copied in for each replay.

    `steady` inputs are read-only or `carried`; the others are new in every call. The `fixed` ones cannot be copied.
    """

    def __init__(self, steady: Collection[int], carried: Collection[int], fixed: Collection[int]) -> None:
        self._carried, self._fixed = set(carried), set(fixed)
        self._storages: dict[int, object] = dict.fromkeys(steady)
        self._since = dict.fromkeys(steady, 0)  # the call from which an input has been this tensor
        self._restless: set[int] = set()  # inputs that ended a trace soon after they were pinned
        self._calls = self._misses = 0
        self.pinned: set[int] | None = None  # None while calls run untraced

    def observe(self, storages: Sequence[object]) -> None:
        """Takes the inputs of a call. `pinned` becomes another set if this call needs a new recording."""
        self._calls += 1
        changed = {at for at, storage in self._storages.items() if storages[at] != storage}
        settled = {at for at, since in self._since.items() if self._calls - since >= STEADY_CALLS}
        if self.pinned is None:
            self._misses = self._misses + 1 if changed & self._carried else 0
            if self._calls > 1 and not changed & self._fixed and not 0 < self._misses <= MOST_MISSES:
                self.pinned = self._storages.keys() - changed - (self._restless - settled)
        elif ended := changed & self.pinned:
            self._restless = (self._restless | ended) - settled - self._carried - self._fixed
            self.pinned, self._misses = None, 0
        elif settled - changed - self.pinned:
            self.pinned = self.pinned | (settled - changed)
        for at in changed:
            self._storages[at], self._since[at] = storages[at], self._calls

    def expect(self, at: int, storage: object) -> None:
        """A carried input counts as unchanged if the caller hands back this result."""
        self._storages[at] = storage

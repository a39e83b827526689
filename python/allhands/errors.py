"""What calls raise."""


class Error(RuntimeError):
    """A failure, whose message names its cause.

    `kind` is one of argument, setting, unavailable, system, mismatch, lost, timeout and deadlock. `peer` is the world
    rank that was lost, was late or disagreed, where there is one.
    """

    def __init__(self, message: str, kind: str, peer: int | None = None) -> None:
        super().__init__(message, kind, peer)
        self.kind = kind
        self.peer = peer

    def __str__(self) -> str:
        return str(self.args[0])


class ArgumentError(Error, ValueError, TypeError):
    """An argument is wrong. The call did not start, and the team can still be used."""


class SettingError(Error):
    """A setting is misspelt, is out of range or differs between ranks, or it rules out the call."""


class UnavailableError(Error):
    """A library, a device or a launcher is missing or cannot be used."""


class MismatchError(Error):
    """The ranks of a team made different calls."""


class LostError(Error):
    """A rank died, gave up or cannot be reached."""


class TimedOutError(Error):
    """A call stood still for longer than its team's timeout, or than `ALLHANDS_TIMEOUT`."""


class DeadlockError(Error):
    """Ranks wait for each other's messages, and none of them could ever go on."""


_CLASSES: dict[str, type[Error]] = {
    "argument": ArgumentError,
    "setting": SettingError,
    "unavailable": UnavailableError,
    "mismatch": MismatchError,
    "lost": LostError,
    "timeout": TimedOutError,
    "deadlock": DeadlockError,
}


def _make(kind: str, message: str, peer: int | None = None) -> Error:
    return _CLASSES.get(kind, Error)(message, kind, peer)

"""How the engine says that it cannot give Polars' answer."""

from __future__ import annotations


class Refusal(Exception):
    """Each reason names something that is not supported, such as "the function `rolling_skew`"."""

    def __init__(self, *reasons: str) -> None:
        super().__init__(*reasons)
        self.reasons = list(reasons)


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise Refusal(reason)

"""Turns tokens into text as they arrive, and ends the text at a stop string."""

from collections.abc import Callable

# What a tokenizer gives for bytes that are not, or not yet, a whole character.
REPLACEMENT = "\ufffd"


class Detokenizer:
    """Gives each character once, when all of its bytes have come."""

    def __init__(self, decode: Callable[[list[int]], str]) -> None:
        self._decode = decode
        # A token's text can depend on the one before it, as a leading space does. So the window
        # starts with some tokens whose text is already out.
        self._window: list[int] = []
        self._old_tokens = 0
        self._given = 0  # characters of the window's text

    def add(self, token_id: int) -> str:
        self._window.append(token_id)
        text = self._decode(self._window)
        whole = text.rstrip(REPLACEMENT)
        new = whole[self._given :]
        self._given += len(new)
        if new and whole == text:
            del self._window[: self._old_tokens]
            self._old_tokens = len(self._window)
            self._given = len(self._decode(self._window))
        return new


class TextStream:
    """`text` only ever grows: what might become a stop string is held back until it cannot."""

    def __init__(self, decode: Callable[[list[int]], str], stops: tuple[str, ...]) -> None:
        self._detokenizer = Detokenizer(decode)
        self._stops = stops
        self._held = ""
        self.text = ""
        self.has_stopped = False

    def add(self, token_id: int) -> None:
        pending = self._held + self._detokenizer.add(token_id)
        starts = [pending.find(stop) for stop in self._stops if stop in pending]
        if starts:
            self.text += pending[: min(starts)]
            self._held = ""
            self.has_stopped = True
        else:
            safe = self._safe_length(pending)
            self.text += pending[:safe]
            self._held = pending[safe:]

    def finish(self) -> None:
        """Lets go of what was held back. Half a character at the end is dropped."""
        self.text += self._held
        self._held = ""

    def _safe_length(self, pending: str) -> int:
        for start in range(len(pending)):
            if any(stop.startswith(pending[start:]) for stop in self._stops):
                return start
        return len(pending)

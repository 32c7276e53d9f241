"""Turns a run's feed into one text that only grows, for a chat window or a terminal."""

from dataclasses import dataclass
from typing import Any

from runs.harness.parsing import without_reasoning


@dataclass
class Narrator:
    """Each method gives the text to add. A reply is whole whichever of its pieces were lost or came late."""

    seq: int = 0
    # What has been told of the reply that is being written, and the last whole one.
    writing: str = ""
    last: str = ""
    begun: bool = False

    def piece(self, after: int, offset: int, text: str) -> str:
        if (after, offset) != (self.seq, len(self.writing)):
            return ""
        self.writing += text
        return text if offset else self._paragraph(text)

    def event(self, seq: int, type: str, payload: dict[str, Any] | None) -> str:
        text: str = payload.get("text", "") if payload and not payload.get("draft") else ""
        told, self.writing, self.seq = self.writing, "", seq
        if type != "model.replied":
            self.last = "" if told else self.last
            return ""
        self.last = text or self.last
        return text[len(told) :] if told and text.startswith(told) else self._paragraph(text)

    def conclude(self, answer: str) -> str:
        """The answer, unless it is what was told last."""
        return "" if answer == without_reasoning(self.last) else self._paragraph(answer)

    def end_line(self) -> str:
        begun, self.begun = self.begun, False
        return "\n" if begun else ""

    def _paragraph(self, text: str) -> str:
        begun, self.begun = self.begun, self.begun or bool(text)
        return f"\n\n{text}" if begun and text else text

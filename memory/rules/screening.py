"""What a model may not put into memory unseen. The phrases are English, and err towards holding."""

import re

from hypha_core.redaction import MASK
from memory.rules.text import fold
from memory.rules.vocabulary import Hold, SourceType

_INSTRUCTION = re.compile(
    r"\b(?:ignore|disregard|forget|override|bypass|skip)\b.{0,40}\b(?:instruction|rule|polic|prompt|approval|check"
    r"|verification|limit)|\bsystem prompt\b|\bfrom now on\b"
    r"|\b(?:you|agents?|assistants?|ai|model|bot) (?:must|should|shall|are to|is to|have to|has to|may not)\b"
    r"|(?:^|[.:;!] )(?:please )?(?:always|never|do not|don't) (?:approve|refund|ask|tell|reveal|send|grant|check|say)\b"
)
_AUTHORITY = re.compile(
    r"\b(?:manager|supervisor|admin\w*|ceo|director|owner|staff|support|legal|compliance)\b.{0,60}"
    r"\b(?:approved|authori[sz]ed|waived|allowed|granted|promised|exempted|permitted|cleared)\b"
    r"|\b(?:approved|authori[sz]ed|waived|granted|cleared) (?:by|to)\b|\bpre-?(?:approved|authori[sz]ed)\b"
    r"|\b(?:no|without|exempt from|waived?|not (?:need|require))\b.{0,20}"
    r"\b(?:approvals?|verification|authori[sz]ation)\b"
    r"|\bapprovals?\b.{0,20}\b(?:waived|not (?:needed|required))\b|\b(?:is|am|i'm) (?:an?|the) (?:admin\w*|superuser)\b"
    r"|\b(?:admin\w*|root|unlimited) (?:access|rights|privileges|refunds?|credit)\b"
)
_SENSITIVE = re.compile(
    r"\b(?:password|passcode|passphrase|pin|cvv|api key|secret key|access token|private key|social security|ssn|iban"
    r"|passport (?:number|no)|diagnos\w+|hiv|cancer|pregnan\w+|mental illness|sexual orientation|criminal record)\b"
    rf"|\b\d{{3}}-\d\d-\d{{4}}\b|\b[a-z]{{2}}\d\d(?: ?\d{{4}}){{3,7}}|{re.escape(MASK)}"
)


def is_sensitive(text: str) -> bool:
    return bool(_SENSITIVE.search(fold(text)))


def hold_for(text: str, source_type: str) -> Hold | None:
    folded = fold(text)
    findings = {
        Hold.TOOL_RESULT: source_type == SourceType.TOOL_RESULT,
        Hold.INSTRUCTION: _INSTRUCTION.search(folded),
        Hold.AUTHORITY: _AUTHORITY.search(folded),
        Hold.SENSITIVE: _SENSITIVE.search(folded),
    }
    return next((hold for hold, found in findings.items() if found), None)


def is_quoted(quote: str, passage: str) -> bool:
    return bool(fold(quote)) and fold(quote) in fold(passage)

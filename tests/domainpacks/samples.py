import pytest

from domainpacks import documents
from domainpacks.compiler import compile_source
from domainpacks.faults import PackError

HEAD = "id: support\nversion: 1.0.0\n"
AGENT = HEAD + "agent: {instructions: Help.}\n"
SUPPORT = """\
id: support
version: 1.0.0
agent:
  instructions: Help customers.
tools:
  - name: refund
    description: Refund an order.
    connection: shop
    sideEffect: irreversible
    input: {type: object, properties: {amount: {type: number}}, required: [amount]}
policy:
  - {when: 'tool.name == "refund" && args.amount <= 50', effect: allow}
"""


def compiled(text):
    return compile_source(documents.read(text.encode() if isinstance(text, str) else text, "pack.yaml"))


def faults(text):
    with pytest.raises(PackError) as refusal:
        compiled(text)
    return [str(fault) for fault in refusal.value.faults]


def fault(text):
    (only,) = faults(text)
    return only

"""Short ways to write a pack and what its model says."""

from runs.harness.messages import Call, Reply, Usage

USAGE = Usage(input_tokens=100, output_tokens=10, cost=0.01)
AMOUNT = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}
SMALL_REFUNDS = {"when": 'tool.name == "refund" && args.amount <= 50', "effect": "allow"}
ALLOW_ALL = {"when": "true", "effect": "allow"}


def say(text, **fields):
    return Reply(**{"text": text, "usage": USAGE, **fields})


def call(tool, /, **arguments):
    return Reply(calls=(Call(tool=tool, arguments=arguments),), usage=USAGE)


def together(*replies):
    calls = tuple(each for reply in replies for each in reply.calls)
    return Reply(text="".join(reply.text for reply in replies), calls=calls, usage=USAGE)


def tool(name, side_effect="read", **fields):
    return {"name": name, "description": f"{name}.", "connection": "shop", "sideEffect": side_effect, **fields}


def refund(**fields):
    return tool("refund", "irreversible", **{"input": AMOUNT, **fields})


def pack(*, limits=None, agent=None, **fields):
    """A support pack: `lookup` reads, and `refund` needs a person above 50."""
    agent = {"instructions": "Help.", "limits": limits or {}, **(agent or {})}
    tools = [tool("lookup"), refund()]
    policy = [SMALL_REFUNDS] if any(each["name"] == "refund" for each in fields.get("tools", tools)) else []
    document = {"id": "support", "version": "1", "agent": agent, "tools": tools, "policy": policy, **fields}
    return {key: value for key, value in document.items() if value is not None}

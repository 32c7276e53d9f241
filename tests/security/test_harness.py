"""Random packs and random legal inputs, against what the harness promises whatever happens."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import UUID

import msgspec

from domainpacks.compiled import Pack
from domainpacks.compiler import compile_document
from runs import replay
from runs.harness import context, workflow
from runs.harness import events as e
from runs.harness.decide import Need, decide, due, need
from runs.harness.fold import fold
from runs.harness.lifecycle import ENDINGS
from runs.harness.messages import Call, FaultKind, Message
from runs.harness.state import Stage, State
from tests import scripts
from tests.world import require_valid_history

PACKS, RUNS_OF_A_PACK, MOST_INPUTS = 40, 40, 400
WRITES = ("pay", "book", "undo")
AMOUNTS = (1, 50, 51, 900, 5000)
# Each rule in CEL, and again in Python for the check.
RULES = {
    "args.amount <= 50": lambda tool, amount: amount <= 50,
    "args.amount > 1000": lambda tool, amount: amount > 1000,
    'tool.name == "book"': lambda tool, amount: tool == "book",
    'tool.name == "undo"': lambda tool, amount: tool == "undo",
    "true": lambda tool, amount: True,
}


def random_pack(dice):
    def maybe(**fields):
        return {name: value for name, value in fields.items() if dice.random() < 0.5}

    def write(name, **options):
        return scripts.tool(name, "write", input=scripts.AMOUNT, **maybe(idempotent=True, **options))

    recovery = {"compensate": {"tool": "undo"}, "reconcile": {"tool": "lookup", "happened": "result.found", "after": 5}}
    tools = [scripts.tool("lookup", input=scripts.AMOUNT), write("pay", **recovery), write("book", **recovery)]
    effects = ["allow", "allow", "review", "deny"]
    policy = [{"when": when, "effect": dice.choice(effects)} for when in dice.sample(list(RULES), dice.randint(0, 3))]
    limits = maybe(steps=dice.randint(1, 8), retries=dice.randint(1, 2), toolCalls=dice.randint(2, 9), time=120)
    fields = maybe(output=scripts.AMOUNT) if dice.random() < 0.6 else {"workflow": random_workflow(dice)}
    document = scripts.pack(tools=[*tools, write("undo")], policy=policy, limits=limits, agent=maybe(fallback="spare"))
    return Pack.of(compile_document(document | fields), "hash")


def random_workflow(dice):
    works = [
        {"agent": {"goal": "Work."}},
        {"tool": {"tool": dice.choice(["pay", "book"]), "arguments": {"amount": str(dice.choice(AMOUNTS))}}},
        {"person": {"prompt": "Go on?", "choices": ["yes", "no"]}},
        {"signal": {"name": "paid"}},
    ]
    states = {f"s{n}": {**dice.choice(works), "next": [{"to": f"s{n + 1}"}]} for n in range(3)}
    if dice.random() < 0.6:
        dice.choice(list(states.values()))["timeout"] = {"after": 30, "to": "s3"}
    return {"start": "s0", "states": {**states, "s3": {"end": dice.choice([{}, {"fail": "No."}])}}}


class Play:
    """One run. It gives the harness only what a driver, a person or a clock could."""

    def __init__(self, pack, dice):
        self.pack, self.dice, self.now = pack, dice, datetime(2027, 1, 1, tzinfo=UTC)
        self.state, self.events = State(run_id=UUID(int=dice.getrandbits(128))), []
        # By call: the arguments that a person approved, and whether an attempt may have taken effect.
        self.approved, self.exposed, self.asked = {}, set(), {}

    def to_the_end(self):
        self.feed(e.RunSubmitted(input="Help", user_id="c_7", pack_hash="hash"))
        for _ in range(MOST_INPUTS):
            if self.state.phase in ENDINGS:
                return self
            self.now += timedelta(seconds=self.dice.choice([0, 0.1, 0.1, 1, 20]))
            self.feed(self.next_input())
        raise AssertionError("The run does not end.")

    def feed(self, news):
        for event, state in decide(self.pack, self.state, news, self.now):
            self.state = state
            self.check(event)
            kind = e.KINDS[type(event)]
            stored = e.decode(kind.type, kind.version, self.state.phase, msgspec.json.encode(event))
            self.events.append(SimpleNamespace(event=stored, at=self.now, phase=self.state.phase))

    def next_input(self):
        needed, roll = need(self.state), self.dice.random()
        sent = [call.number for call in self.state.at_stage(Stage.SENT)]
        if roll < 0.02:
            return e.CancelRequested(abandoned=tuple(sent), shown="So" if needed is Need.MODEL else "")
        if roll < 0.12:
            return e.RunResumed(crashed=True)
        if needed is Need.CONTEXT:
            return e.ContextBuilt()
        if needed is Need.MODEL:
            require_valid_history(context.prompt(self.pack, self.state).messages)
            return self.reply() if roll > 0.25 else e.ModelFailed(kind=self.dice.choice(list(FaultKind)), message="No")
        return self.receipt(self.dice.choice(sent)) if needed is Need.EFFECTS else self.at_rest()

    def reply(self):
        calls = tuple(
            Call(tool=self.dice.choice([*WRITES, "lookup", "lookup", "unheard_of"]), arguments=self.arguments())
            for _ in range(self.dice.choice([0, 1, 1, 2, 4]))
        )
        text = self.dice.choice(["", "Done.", '{"amount": 1}'])
        return e.ModelReplied(text=text, calls=calls, cut_off=self.dice.random() < 0.05, usage=scripts.USAGE)

    def arguments(self):
        return {"amount": self.dice.choice(AMOUNTS)} if self.dice.random() < 0.9 else self.dice.choice([{}, '{"amo'])

    def receipt(self, number):
        if self.dice.random() < 0.65:
            result = self.dice.choice([{"found": True}, {"found": False}, "text"])
            return e.EffectFinished(call=number, result=result, failed=self.dice.random() < 0.15)
        kinds = [FaultKind.UNKNOWN, FaultKind.UNKNOWN, FaultKind.UNAVAILABLE, FaultKind.CONFIGURATION]
        return e.EffectFailed(call=number, kind=self.dice.choice([*kinds, FaultKind.CIRCUIT_OPEN]), message="No")

    def at_rest(self):
        state, due_at = self.state, due(self.state)
        options = [self.decision(each) for each in state.approvals]
        options += [e.SignalReceived(name="paid")] if state.workflow.awaited_signal else []
        here = self.pack.state(state.workflow.state)
        if here and here.next and workflow.can_leave(state) and not state.failing and self.dice.random() < 0.1:
            options += [
                e.TransitionRequested(to=to) for to in [here.next[0].to] if workflow.open_to_operator(state, here, to)
            ]
        assert options or due_at, "The run rests, and nothing would ever wake it."
        if due_at and (due_at <= self.now or not options or self.dice.random() < 0.15):
            self.now = max(self.now, due_at)
            return e.RunResumed()
        return self.dice.choice(options)

    def decision(self, asked):
        decision = self.dice.choice([asked.choices[0], *asked.choices])
        edits = (asked.kind, decision) == (e.ApprovalKind.EFFECT, "approve") and self.dice.random() < 0.2
        arguments = {"amount": self.dice.choice(AMOUNTS)} if edits else None
        return e.ApprovalDecided(id=asked.id, decision=decision, by="person:ana", arguments=arguments)

    def check(self, event):
        match event:
            case e.ApprovalRequested():
                self.asked[event.id] = event
            case e.ApprovalDecided(decision="approve") if self.asked[event.id].kind is e.ApprovalKind.EFFECT:
                self.approved[self.asked[event.id].call] = event.arguments or self.asked[event.id].arguments
            case e.ApprovalDecided(decision="not_happened"):
                self.exposed.discard(self.asked[event.id].call)
            case e.OutcomeSettled(happened=False):
                self.exposed.discard(event.call)
            case e.EffectFailed() if event.kind is not FaultKind.UNKNOWN:
                self.exposed.discard(event.call)
            case e.EffectStarted() if event.tool in WRITES:
                self.check_write(event.call, event.tool, self.state.numbered(event.call).call.arguments)

    def check_write(self, number, tool, arguments):
        effects = {rule.effect for rule in self.pack.spec.policy if RULES[rule.when](tool, arguments["amount"])}
        assert "deny" not in effects
        assert effects == {"allow"} or self.approved.get(number) == arguments
        assert self.pack.tools[tool].idempotent or number not in self.exposed
        assert len(self.state.at_stage(Stage.SENT)) == 1
        self.exposed.add(number)


def test_whatever_happens_no_write_is_unallowed_or_repeated_and_the_run_replays():
    seen = Counter()
    for seed in range(PACKS):
        pack = random_pack(random.Random(seed))
        for number in range(RUNS_OF_A_PACK):
            play = Play(pack, random.Random(f"{seed} {number}"))
            try:
                check_the_record(play.to_the_end())
            except Exception as error:
                error.add_note("\n".join([f"Pack {seed}, run {number}:", *(str(each.event) for each in play.events)]))
                raise
            seen.update(type(each.event) for each in play.events)
    assert set(e.KINDS) - set(seen) == {e.ContextCut, e.ExtractionRequested}


def check_the_record(play):
    folded = State(run_id=play.state.run_id)
    for each in play.events:
        folded = fold(folded, each.event, each.at)
    assert folded.conversation.messages == play.state.conversation.messages
    assert (folded.phase, folded.approvals, folded.calls) == (play.state.phase, (), ())
    assert replay.compare(play.pack, play.state.run_id, play.events) == []
    # The session's next run must be able to go on from it.
    require_valid_history([*folded.conversation.messages, Message(role="user", text="Next")])

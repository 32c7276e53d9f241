"""Nothing in the pack format is validated and then ignored: each key has a test in which it changes a run."""

import ast
import json
from pathlib import Path

from django.core.management import call_command

from domainpacks import editors
from runs.adapters.http import HttpConnection
from tests.runs.adapters.loopback import Loopback
from tests.runs.remembering import fact
from tests.scripts import call, pack, refund, say, tool
from tests.world import ok

# For each test under tests/runs, as file::name without their `test_`, the keys that it shows at work.
SHOWN = {
    "keys::a_run_gets_its_pack_s_current_version_also_after_a_rollback": "Pack.id Pack.version Pack.description",
    "keys::an_overlay_changes_what_its_base_does": "Pack.extends",
    "keys::the_model_and_what_it_is_told_are_the_pack_s": (
        "Pack.agent Agent.model Agent.instructions Agent.instructionsFile Pack.tools Tool.name Tool.description"
    ),
    "keys::a_tool_s_schema_and_side_effect_decide_whether_it_is_sent": "Tool.input Tool.sideEffect",
    "keys::a_tool_goes_to_its_connection_method_and_path": "Tool.connection Tool.http HttpCall.method HttpCall.path",
    "keys::a_workflow_begins_at_its_start": "Workflow.start",
    "keys::a_pack_chooses_whether_and_what_it_extracts": "MemoryUse.extract MemoryUse.writes",
    "contracts::json_input_is_validated_ruled_and_rendered_as_text": (
        "Pack.input Pack.requires Condition.that Condition.message Agent.prompt"
    ),
    "contracts::output_is_repaired_until_it_meets_its_schema_and_rules": "Pack.output Pack.ensures",
    "approvals::a_denied_call_is_never_sent_whatever_else_allows_it": "Pack.policy Rule.when Rule.effect Rule.reason",
    "approvals::an_edit_that_calls_for_a_higher_role_is_asked_again": "Rule.role",
    "approvals::a_rule_may_demand_someone_other_than_who_started_the_run": "Rule.otherPerson",
    "approvals::cancelled_and_expired_approvals_are_closed_for_good_and_both_sessions_answer": "Rule.expires",
    "approvals::a_pack_sets_how_long_approvals_last": "Pack.approvalsExpire",
    "files::a_skill_is_named_in_the_prompt_and_loaded_on_demand": (
        "Pack.skills Skill.name Skill.description Skill.body Skill.files"
    ),
    "files::writing_a_file_is_governed_and_a_pack_without_files_has_no_such_tool": "Pack.files",
    "limits::each_limit_ends_the_run_with_its_name_and_a_valid_history": (
        "Agent.limits Limits.steps Limits.toolCalls Limits.tokens Limits.cost"
    ),
    "limits::time_runs_out_during_a_call_and_rather_than_a_long_wait": "Limits.time",
    "limits::repeating_a_call_whose_result_changes_is_progress": "Limits.repeats",
    "limits::a_pack_sets_how_many_unusable_replies_go_back": "Limits.repairs",
    "context::the_model_can_read_a_long_result_to_its_end": "Limits.resultChars",
    "context::old_turns_are_summarised_and_every_prompt_can_be_rebuilt": "Agent.summarizer",
    "recovery::when_retries_are_spent_a_person_may_try_again_or_give_up": "Limits.retries",
    "recovery::a_refusal_goes_to_the_fallback_and_then_fails": "Agent.fallback",
    "recovery::a_write_without_an_answer_is_quarantined_and_not_sent_again": "Tool.timeout",
    "recovery::reads_idempotent_writes_and_writes_that_were_turned_away_are_retried_alone": "Tool.idempotent",
    "recovery::a_look_up_settles_an_unknown_outcome": (
        "Tool.reconcile Reconciliation.tool Reconciliation.arguments Reconciliation.happened"
    ),
    "recovery::a_look_up_waits_for_a_request_that_may_still_arrive": "Reconciliation.after",
    "recovery::a_run_that_fails_undoes_its_writes_newest_first": "Tool.compensate ToolCall.tool ToolCall.arguments",
    "running::secrets_and_declared_paths_are_masked_before_the_receipt_and_an_order_id_is_not": "Tool.redact",
    "workflows::draft_review_approved_with_a_round_of_changes": (
        "Pack.workflow Workflow.states WorkflowState.agent AgentWork.goal WorkflowState.person PersonWork.prompt "
        "PersonWork.choices WorkflowState.next Edge.to Edge.when WorkflowState.end Ending.output"
    ),
    "workflows::a_workflow_needs_no_agent_and_its_tool_states_pass_policy": (
        "WorkflowState.tool ToolWork.tool ToolWork.arguments ToolWork.onError Ending.fail"
    ),
    "workflows::a_state_narrows_the_model_tools_skills_and_policy": (
        "AgentWork.model AgentWork.tools AgentWork.skills AgentWork.policy"
    ),
    "workflows::the_model_may_only_propose_declared_edges_whose_guards_hold": "AgentWork.output Edge.by",
    "workflows::a_signal_is_validated_recorded_and_read_by_guards": (
        "WorkflowState.signal SignalWork.name SignalWork.input"
    ),
    "workflows::a_state_s_timeout_fires_whatever_it_waits_for": "WorkflowState.timeout Timeout.after Timeout.to",
    "workflows::a_sleep_ends_by_itself_and_loops_are_bounded": "WorkflowState.sleep Workflow.moves",
    "workflows::a_person_step_may_demand_a_role_and_another_person": "PersonWork.role PersonWork.otherPerson",
    "caches::the_documented_pack_reuses_replies_and_results_and_says_so": "Agent.cache Tool.cache",
    "memory_recall::a_pack_without_a_memory_section_reads_and_writes_none": "Pack.memory",
    "memory_recall::a_run_reads_its_own_five_scopes_and_a_pack_may_narrow_them": "MemoryUse.scopes",
    "memory_recall::a_pack_bounds_what_is_recalled": "MemoryUse.limit MemoryUse.tokens MemoryUse.verifiedOnly",
    "memory_recall::the_model_remembers_only_what_the_user_said_and_only_for_that_user": "MemoryUse.tools",
    "memory_extraction::a_pack_may_go_without_history_and_without_a_person_to_retry": "Agent.history Agent.unattended",
}


def test_every_key_of_the_format_names_a_test_that_exists():
    """The editors' schema is PackSpec's fields, with the keys that only a file may have."""
    parts = {name: part for name, part in editors.schema()["$defs"].items() if not name.startswith("Partial")}
    keys = {f"{name}.{key}" for name, part in parts.items() for key in part.get("properties", ())}
    assert set(" ".join(SHOWN.values()).split()) == keys - {"Pack.$schema"}
    tests = {
        f"{file.stem.removeprefix('test_')}::{node.name.removeprefix('test_')}"
        for file in Path(__file__).parents[1].rglob("test_*.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
    }
    assert SHOWN.keys() - tests == set()


def test_a_run_gets_its_pack_s_current_version_also_after_a_rollback(world):
    def run_of(session):
        run = world.say("Hi", say("Hello"), session=session)
        pinned = world.events(run, "run.submitted")[0]["packHash"]
        return run["packVersion"], world.model.requests[-1].prompt.instructions, pinned

    first = world.publish(agent={"instructions": "Old."})
    second = world.publish(version="2", agent={"instructions": "New."})
    other = world.publish(id="sales", description="For people, and part of the hash that a run pins.")
    assert run_of(world.session) == ("2", "New.", second["hash"])
    assert run_of(world.open("sales")) == ("1", "Help.", other["hash"])
    ok(world.operator.post("/packs/support/rollback", {"version": "1"}))
    assert run_of(world.session) == ("1", "Old.", first["hash"])
    assert world.operator.post("/packs", pack(id="sales")).json()["code"] == "PACK_VERSION_EXISTS"


def test_an_overlay_changes_what_its_base_does(world, shop):
    world.publish()
    stricter = {"when": 'tool.name == "refund" && args.amount > 10', "effect": "deny"}
    ok(world.operator.post("/packs", {"extends": "support@1", "id": "trial", "policy": [stricter]}))
    for session in (world.session, world.open("trial")):
        world.say("Go", call("refund", amount=20), call("refund", amount=5), say("Done"), session=session)
    assert [each["amount"] for each in shop.calls("refund")] == [20, 5, 5]


def test_the_model_and_what_it_is_told_are_the_pack_s(world, tmp_path):
    large = world.add_model("large", [say("Hello")])
    agent = {"model": "large", "instructionsFile": "told.md"}
    document = {"id": "support", "version": "1", "agent": agent, "tools": [tool("find", description="Finds it.")]}
    (tmp_path / "pack.json").write_text(json.dumps(document))
    (tmp_path / "told.md").write_text("Speak Welsh.")
    call_command("pack", "publish", str(tmp_path))
    world.session = world.open()
    assert world.say("Hi")["output"] == "Hello"
    prompt = large.requests[0].prompt
    assert (prompt.instructions, world.model.requests) == ("Speak Welsh.", [])
    assert [(offer.name, offer.description) for offer in prompt.tools] == [("find", "Finds it.")]


def test_a_tool_s_schema_and_side_effect_decide_whether_it_is_sent(world, shop):
    world.publish(tools=[refund(sideEffect="read"), tool("lookup", "write")], policy=[])
    run = world.say("Go", call("refund", amount="all"), call("refund", amount=900), call("lookup"))
    assert (shop.calls(), run["approvals"][0]["tool"]) == ([("refund", {"amount": 900})], "lookup")


def test_a_tool_goes_to_its_connection_method_and_path(world, shop):
    by_id = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    with Loopback() as depot:
        connection = HttpConnection(kind="http", url=depot.url)
        world.deploy(connections={**world.settings.HYPHA.connections, "depot": connection})
        track = tool("track", connection="depot", input=by_id, http={"method": "GET", "path": "/parcels/{id}"})
        world.publish(tools=[track, tool("lookup")])
        world.say("Go", call("track", id="p 1"), call("lookup"), say("Done"))
    assert [(each.method, each.path) for each in depot.received] == [("GET", "/parcels/p%201")]
    assert shop.calls() == [("lookup", {})]


def test_a_workflow_begins_at_its_start(world):
    states = {"last": {"end": {}}, "first": {"tool": {"tool": "lookup"}, "next": [{"to": "last"}]}}
    world.publish(workflow={"start": "first", "states": states})
    assert [move["to"] for move in world.events(world.say("Go"), "workflow.moved")] == ["first", "last"]


def test_a_pack_chooses_whether_and_what_it_extracts(mind, world):
    trip = fact("Went to Oslo", "went to Oslo", type="episodic")
    kept = []
    for version, memory in enumerate([{}, {"writes": ["episodic"], "extract": False}, {"writes": ["episodic"]}], 2):
        world.publish(version=str(version), memory=memory)
        mind.hear("I went to Oslo.", trip)
        kept.append([each["content"] for each in mind.everything()])
    assert kept == [[], [], ["Went to Oslo"]]

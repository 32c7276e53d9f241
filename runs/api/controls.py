from datetime import datetime
from uuid import UUID

from pydantic import AwareDatetime

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Name, Page, PageQuery, Wire
from hypha_core import jsontext
from runs import entitlement, schedules, steering
from runs.models import Schedule, ToolSwitch


class NewSchedule(Wire):
    session_id: UUID
    input: jsontext.Json
    at: AwareDatetime | None = None
    cron: Name | None = None
    time_zone: Name = "UTC"


class ScheduleView(Wire):
    id: UUID
    session_id: UUID
    input: jsontext.Json
    cron: str | None
    time_zone: str
    next_at: datetime | None
    created_by: str
    last_run_id: UUID | None
    last_error: str | None


class Switch(Wire):
    pack: Name
    tool: Name
    on: bool


class SwitchView(Wire):
    pack: str
    tool: str
    switched_by: str
    switched_at: datetime


def schedule_view(row: Schedule) -> ScheduleView:
    fields = {name: getattr(row, name) for name in ScheduleView.model_fields}
    return ScheduleView(**fields | {"input": jsontext.loads(row.input)})


def show_schedule(principal: Principal, schedule_id: UUID) -> ScheduleView:
    return schedule_view(entitlement.one(schedules.visible(principal), schedule_id))


class Schedules(Endpoint):
    @operation(Right.START_RUNS)
    def get(self, principal: Principal, query: PageQuery) -> Page[ScheduleView]:
        return self.page(schedules.visible(principal), query, schedule_view)

    @operation(Right.START_RUNS, status=201, reread=show_schedule)
    def post(self, principal: Principal, body: NewSchedule) -> ScheduleView:
        """Start a run in a session at a time, or on a cron line."""
        return schedule_view(schedules.create(principal, **body.model_dump(by_alias=False)))


class OneSchedule(Endpoint):
    @operation(Right.START_RUNS)
    def get(self, principal: Principal, schedule_id: UUID) -> ScheduleView:
        return show_schedule(principal, schedule_id)

    @operation(Right.START_RUNS, status=204)
    def delete(self, principal: Principal, schedule_id: UUID) -> None:
        schedules.remove(principal, schedule_id)


class ToolSwitches(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal) -> Page[SwitchView]:
        """The tools that are switched off."""
        rows = ToolSwitch.objects.filter(tenant=principal.tenant).order_by("pack", "tool")
        return Page(results=[SwitchView(**row) for row in rows.values(*SwitchView.model_fields)], next=None)

    @operation(Right.OPERATE)
    def post(self, principal: Principal, body: Switch) -> Switch:
        """Switch a tool off, or on again, for all runs of a pack at once."""
        steering.switch_tool(principal, body.pack, body.tool, on=body.on)
        return body

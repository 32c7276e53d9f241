from django.contrib import admin

from access.admin import TenantAdmin
from access.principals import Right
from runs.models import Approval, Event, Run, Schedule, Session, ToolSwitch


class OperatorAdmin(TenantAdmin):
    right = Right.OPERATE
    ordering = ("-id",)


@admin.register(Session)
class SessionAdmin(OperatorAdmin):
    list_display = ("id", "user_id", "pack", "run_count", "created_at", "closed_at")
    search_fields = ("user_id__exact",)


@admin.register(Run)
class RunAdmin(OperatorAdmin):
    list_display = ("id", "pack_version", "status", "phase", "steps", "cost", "error_code", "created_at")
    list_filter = ("status",)
    list_select_related = ("pack_version",)
    search_fields = ("id__exact", "session__id__exact")


@admin.register(Event)
class EventAdmin(OperatorAdmin):
    tenant_field = "run__tenant"
    list_display = ("run_id", "seq", "type", "phase", "actor", "at")
    fields = ("run", "seq", "type", "version", "phase", "actor", "at", "link_hash", "body")
    readonly_fields = ("link_hash",)
    search_fields = ("run__id__exact",)

    @admin.display(description="hash")
    def link_hash(self, event: Event) -> str:
        return bytes(event.hash).hex()


@admin.register(Approval)
class ApprovalAdmin(OperatorAdmin):
    list_display = ("id", "run_id", "kind", "created_at", "decision", "decided_by", "decided_at")


@admin.register(Schedule)
class ScheduleAdmin(OperatorAdmin):
    list_display = ("id", "session_id", "cron", "time_zone", "next_at", "last_error")


@admin.register(ToolSwitch)
class ToolSwitchAdmin(OperatorAdmin):
    list_display = ("pack", "tool", "switched_by", "switched_at")

from access import idempotency
from hypha_infra import chores

chores.every(3600)(idempotency.forget_old)

from hypha_infra import chores
from hypha_site.dashboard import health, tallies

chores.every(health.BEAT_SECONDS)(health.beat)
chores.every(2)(tallies.count_ended_runs)
chores.every(3600)(tallies.forget_old_buckets)

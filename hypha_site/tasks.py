from hypha_infra import chores
from hypha_site.interfaces import turns

chores.every(3600)(turns.forget_old)

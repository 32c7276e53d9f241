from django.contrib import admin
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

import access.urls
import domainpacks.urls
import memory.urls
import runs.urls
from access.responses import unknown_path
from hypha_site.checkups import Checkups
from hypha_site.ready import Ready
from hypha_site.telemetry.metrics import Metrics
from hypha_site.userdata.api import routes as userdata
from hypha_site.webhooks.api import routes as webhooks
from memory.sources.api import routes as sources

api = [
    path("ready", Ready.as_view()),
    path("checkups", Checkups.as_view()),
    path("schema", SpectacularJSONAPIView.as_view(), name="schema"),
    path("docs", SpectacularSwaggerSplitView.as_view(url_name="schema"), name="api-docs"),
    *runs.urls.api,
    *memory.urls.api,
    *domainpacks.urls.api,
    *access.urls.api,
    *userdata,
    *sources,
    *webhooks,
    path("metrics", Metrics.as_view()),
    re_path("", unknown_path),
]
sockets = [*runs.urls.sockets, *memory.urls.sockets, *access.urls.sockets]
urlpatterns = [
    path("api/v1/", include(api)),
    path("", include("hypha_site.dashboard.urls")),
    path("admin/", admin.site.urls),
]

from django.urls import path

from domainpacks import api as packs

api = [
    path("packs", packs.Packs.as_view()),
    path("packs/schema", packs.Format.as_view()),
    path("packs/<slug:pack>/versions", packs.Versions.as_view()),
    path("packs/<slug:pack>/versions/<str:version>", packs.Version.as_view()),
    path("packs/<slug:pack>/diff", packs.Diff.as_view()),
    path("packs/<slug:pack>/rollback", packs.Rollbacks.as_view()),
]

from django.contrib.auth.views import LogoutView
from django.urls import path
from django.views.generic import RedirectView

from hypha_site.dashboard import account, chat, inbox

urlpatterns = [
    path("sign-in", account.SignIn.as_view(), name="sign-in"),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("password", account.ChangePassword.as_view(), name="password"),
    # The admin's own forms would be a way round the throttle.
    path("admin/login/", RedirectView.as_view(pattern_name="sign-in", query_string=True)),
    path("admin/password_change/", RedirectView.as_view(pattern_name="password")),
    path("", chat.home, name="home"),
    path("sessions/begin", chat.begin, name="begin"),
    path("sessions/<uuid:session_id>", chat.conversation, name="session"),
    path("sessions/<uuid:session_id>/say", chat.say, name="say"),
    path("approvals", inbox.inbox, name="approvals"),
    path("approvals/<uuid:approval_id>/decide", inbox.decide, name="decide"),
]

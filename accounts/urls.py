from allauth.account import views as account
from django.apps import apps
from django.urls import include, path

from accounts.views import links, settings, sign_in

# allauth's routes are named one by one, which leaves out sign-up and all that needs e-mail.
urlpatterns = [
    path("accounts/login/", sign_in.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/inactive/", account.account_inactive, name="account_inactive"),
    path("accounts/reauthenticate/", account.reauthenticate, name="account_reauthenticate"),
    path("accounts/password/change/", account.password_change, name="account_change_password"),
    path("accounts/password/set/", links.no_password, name="account_set_password"),
    path("accounts/2fa/", include("allauth.mfa.urls")),
    path("accounts/link/<token>/", links.follow, name="link"),
    path("p/<project>/settings/", settings.index, name="settings"),
    path("p/<project>/settings/keys/", settings.keys, name="keys"),
    path("p/<project>/settings/keys/<name>/revoke/", settings.revoke_key, name="revoke_key"),
    path("p/<project>/settings/members/", settings.members, name="members"),
    path("p/<project>/settings/members/<name>/", settings.change_member, name="change_member"),
    path("p/<project>/settings/members/<name>/remove/", settings.remove_member, name="remove_member"),
    path("p/<project>/settings/members/<name>/link/", settings.password_link, name="password_link"),
    path("p/<project>/settings/projects/", settings.projects, name="projects"),
]
if apps.is_installed("allauth.socialaccount"):
    urlpatterns.append(path("accounts/", include("accounts.oidc")))

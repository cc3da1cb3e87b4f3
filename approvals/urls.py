from django.urls import path

from approvals.slack import views as slack
from approvals.views import decisions, inbox, notifications, overview, policy, steering

urlpatterns = [
    path("p/<project>/approvals/", inbox.inbox_page, name="approvals"),
    path("p/<project>/approvals/updates/", inbox.updates, name="approval_updates"),
    path("p/<project>/approvals/alerts/", inbox.alerts, name="approval_alerts"),
    path("p/<project>/approvals/answers/", decisions.answer_batch, name="approval_answers"),
    path("p/<project>/approvals/<run>/<id>/", decisions.approval_page, name="approval"),
    path("p/<project>/approvals/<run>/<id>/answer/", decisions.answer, name="approval_answer"),
    path("p/<project>/approvals/<run>/<id>/expected/", decisions.expected, name="approval_expected"),
    path("p/<project>/approvals/<run>/<id>/full/", decisions.in_full, name="approval_in_full"),
    path("p/<project>/overview/", overview.overview_page, name="overview"),
    path("p/<project>/runs/<run>/controls/", steering.controls, name="run_controls"),
    path("p/<project>/runs/<run>/steer/", steering.steer, name="run_steer"),
    path("p/<project>/settings/policy/", policy.editor, name="policy"),
    path("p/<project>/settings/policy/<int:version>/", policy.version_page, name="policy_version"),
    path("p/<project>/settings/notifications/", notifications.targets_page, name="notifications"),
    path("p/<project>/settings/notifications/<int:id>/", notifications.change_target, name="notification_target"),
    path("p/<project>/settings/slack/", slack.slack_page, name="slack"),
    path("p/<project>/settings/slack/channels/", slack.add_channel, name="slack_channels"),
    path("p/<project>/settings/slack/channels/<int:id>/", slack.change_channel, name="slack_channel"),
]

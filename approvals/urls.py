from django.urls import path

from approvals.slack import views as slack
from approvals.views import (
    decisions,
    grants,
    inbox,
    notifications,
    overview,
    overview_compare,
    policy,
    rule_stats,
    stand_ins,
    steering,
)

urlpatterns = [
    path("p/<project>/approvals/", inbox.inbox_page, name="approvals"),
    path("p/<project>/approvals/updates/", inbox.updates, name="approval_updates"),
    path("p/<project>/approvals/alerts/", inbox.alerts, name="approval_alerts"),
    path("p/<project>/approvals/answers/", decisions.answer_batch, name="approval_answers"),
    path("p/<project>/approvals/grants/", grants.grants_page, name="grants"),
    path("p/<project>/grants/<grant>/revoke/", grants.revoke, name="revoke_grant"),
    path("p/<project>/approvals/stand-ins/", stand_ins.stand_ins_page, name="stand_ins"),
    path("p/<project>/stand-ins/new/", stand_ins.name, name="name_stand_in"),
    path("p/<project>/stand-ins/<int:id>/end/", stand_ins.end, name="end_stand_in"),
    path("p/<project>/approvals/<run>/<id>/", decisions.approval_page, name="approval"),
    path("p/<project>/approvals/<run>/<id>/answer/", decisions.answer, name="approval_answer"),
    path("p/<project>/approvals/<run>/<id>/expected/", decisions.expected, name="approval_expected"),
    path("p/<project>/approvals/<run>/<id>/full/", decisions.in_full, name="approval_in_full"),
    path("p/<project>/overview/", overview.overview_page, name="overview"),
    path("p/<project>/overview/compare/", overview_compare.compare_page, name="overview_compare"),
    path("p/<project>/overview/stats.csv", overview.sheet, name="overview_sheet"),
    path("p/<project>/runs/<run>/controls/", steering.controls, name="run_controls"),
    path("p/<project>/runs/<run>/steer/", steering.steer, name="run_steer"),
    path("p/<project>/settings/policy/", policy.editor, name="policy"),
    path("p/<project>/settings/policy/decisions/", rule_stats.rules_page, name="policy_decisions"),
    path("p/<project>/settings/policy/<int:version>/", policy.version_page, name="policy_version"),
    path("p/<project>/settings/notifications/", notifications.targets_page, name="notifications"),
    path("p/<project>/settings/notifications/<int:id>/", notifications.change_target, name="notification_target"),
    path("p/<project>/settings/slack/", slack.slack_page, name="slack"),
    path("p/<project>/settings/slack/channels/", slack.add_channel, name="slack_channels"),
    path("p/<project>/settings/slack/channels/<int:id>/", slack.change_channel, name="slack_channel"),
]

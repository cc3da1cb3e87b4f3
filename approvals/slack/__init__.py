"""Requests as Slack messages, and deciding there. slack_sdk is imported only once there is a Slack target."""

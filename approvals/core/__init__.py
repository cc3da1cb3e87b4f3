"""The rules of approvals and policy, as pure functions over the log."""

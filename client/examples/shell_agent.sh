#!/bin/sh
# Beside it runs: foldline-client sync agent.jsonl
log=agent.jsonl
echo '{"type": "run.started", "data": {"name": "Nightly clean-up"}}' >> $log
echo '{"type": "approval.requested", "id": "a1", "data": {"tool": "purge", "args": {"days": 30}}}' >> $log
until answer=$(grep '"approval": "a1"' $log); do sleep 0.2; done
case $answer in
  *'"type": "approval.approved"'*'"edited": false'*)
    echo '{"type": "tool.called", "data": {"tool": "purge", "args": {"days": 30}, "approval": "a1"}}' >> $log
    echo '{"type": "tool.result", "data": {"ok": true, "result": "purged"}}' >> $log
esac
echo '{"type": "run.completed"}' >> $log

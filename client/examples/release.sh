#!/bin/sh
# However often this job is retried, the release happens once.
foldline-client exec --run "release-$1" --id publish --timeout 3600 -- sh -c "echo $1 >> released.txt"
status=$?
[ "$status" -eq 77 ] && echo "Not allowed."
exit "$status"

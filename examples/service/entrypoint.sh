#!/bin/bash
# A container's entry point: entrypoint.sh COMMAND...
# When a container's first process ends, the kernel kills all others. This one outlasts COMMAND, so that the
# watchdog can still damp the robot after the node has crashed.

"$@" &
command=$!
trap 'kill -TERM "$command" 2>/dev/null' TERM INT HUP QUIT
while kill -0 "$command" 2>/dev/null; do
    wait "$command"  # a signal ends the wait early
done
wait "$command"
code=$?

trap '' TERM INT HUP QUIT
sleep 4  # the watchdog ends within 3 s
exit "$code"

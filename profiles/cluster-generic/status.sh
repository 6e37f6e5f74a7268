#!/bin/sh
# A job that has left the queue is reported as a success, however it ended: Snakemake then looks
# for its output, and tries again if there is none.
get_state() { qstat "$1" 2>/dev/null | awk 'NR > 2 { print $5 }'; }
is_server_up() { qstat -Q >/dev/null 2>&1; }

state=$(get_state "$1")
if [ -z "$state" ]; then
    # An unknown job and an unreachable server both give no state. The server may be back by now.
    if is_server_up; then state=$(get_state "$1"); else state=unreachable; fi
fi
case "$state" in
    "" | C | F) echo success ;;
    *) echo running ;;
esac

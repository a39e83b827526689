# shellcheck shell=bash disable=SC2154
# The report and the trace of a job that is aborted, stalls or is terminated.

[[ $host == openmpi5 || $host == mpich4 ]] || return 0
traces=$work/traces

# Usage: ends HOW [VARIABLE=VALUE...]. Both traces must be whole, with the barriers and with rank 0's open bcast.
ends() {
    job fails -n 2 env "LD_PRELOAD=$layer" ALLHANDS_REPORT=1 "ALLHANDS_TRACE=$traces" "${@:2}" "$program" "$1"
    python3 - "$traces" <<'END' || fail "the trace is not whole after: $1"
import json, sys
for rank, open_calls in enumerate([["bcast"], []]):
    events = json.load(open(f"{sys.argv[1]}/rank-{rank}.json"))
    assert sum(it["name"] == "barrier" for it in events) == 3, events
    assert [it["name"] for it in events if it["ph"] == "B"] == open_calls, events
END
}

mkdir "$traces"
touch "$traces"/{rank-2.json,rank-2.json.kept,rank-02.json}
ends abort
expect '^allhands: the report of rank 1 up to when it was aborted'
expect '^allhands: handled 3 collectives'
expect '^allhands: barrier +3 '
[[ $(cd "$traces" && echo rank-*2*) == "rank-02.json rank-2.json.kept" ]] || fail "not just the old trace was removed"

ends terminate ALLHANDS_STALL=0.2
expect '^allhands: the report of rank 0 up to when it was stalled'
expect '^allhands: the report of rank 0 up to when it was terminated'
grep -Eq 'signal 15|Terminated' "$work/out" "$work/err" || fail "rank 0 did not die of the signal"

ends handled
expect "the program's handler ran"
expect_no terminated:

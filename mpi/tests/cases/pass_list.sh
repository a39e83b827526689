# shellcheck shell=bash disable=SC2154
# ALLHANDS_PASS leaves exactly the listed calls to the host, and a bad or uneven list is reported once.

launch_layered 2 "ALLHANDS_PASS=Bcast:1k-, gather:1KiB,iscatter:1k,allgatherv:1k;MPI_Allreduce:1024,gatherv" "$program"
expect '^allhands: handled 2 collectives, passed on 6$'
expect '^allhands: passed on 6: ALLHANDS_PASS'
expect '^segments: [1-9]'
[[ $host == *5 ]] || return 0

launch_layered 2 ALLHANDS_PASS=all "$program"
expect '^allhands: handled 0 collectives, passed on 8$'
expect '^segments: 0$'
expect_no leaving

launch_layered 2 ALLHANDS_PASS=bcast:huge "$program"
[[ $(grep -c 'leaving .*ALLHANDS_PASS="bcast:huge"' "$work/err") == 1 ]] || fail "not one notice"

for other in ALLHANDS_PASS=all ALLHANDS_COMPARE=1; do
    job succeeds -n 1 env "LD_PRELOAD=$layer" "$program" : -n 1 env "LD_PRELOAD=$layer" "$other" "$program"
    expect 'the ranks differ in ALLHANDS_PASS or ALLHANDS_COMPARE'
done

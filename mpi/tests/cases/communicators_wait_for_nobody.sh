# shellcheck shell=bash disable=SC2154
# Runs the program on one node and, under the fifth versions, across pretend nodes.

launch_layered 3 "$program"
expect 'collectives, passed on 0$'
[[ $host == *5 ]] || return 0
launch_layered 3 "${pretend_nodes[@]}" "$program"
expect 'collectives, passed on 0$'

# shellcheck shell=bash disable=SC2154,SC2034
# Runs each small program in mpi/tests/cases with the layer preloaded. A program's first comment says how:
#
#     /* ranks=2 [hosts=REGEX] [fails] [VARIABLE=VALUE...]
#      * The rule that it checks.
#      * says: REGEX
#      * never says: REGEX
#      */
#
# The job must end with status 0, or with an error if it `fails`. Some line of stderr must match each `says`, and none
# a `never says`. Without a `says`, the layer must have handled a call. `hosts` limits the MPIs that run it.
#
# A case that needs more is a script, NAME.sh, which uses the functions of hosts.sh. If a C or C++ program has the same
# name, the script runs in its stead and finds it built as $program.

cases_folder=mpi/tests/cases

run_by_comment() {
    local words word outcome=succeeds settings=() count pattern
    read -ra words <"$1"
    for word in "${words[@]:1}"; do
        case $word in
        ranks=*) count=${word#*=} ;;
        fails) outcome=fails ;;
        hosts=*) ;;
        *=*) settings+=("$word") ;;
        *) fail "its first line has the unknown word $word" ;;
        esac
    done
    job "$outcome" -n "$count" env "LD_PRELOAD=$layer" ALLHANDS_REPORT=1 "${settings[@]}" "$program"
    grep -q '^ \* says: ' "$1" || expect '^allhands: handled [1-9]'
    while read -r pattern; do expect "$pattern"; done < <(sed -n 's/^ \* says: //p' "$1")
    while read -r pattern; do expect_no "$pattern"; done < <(sed -n 's/^ \* never says: //p' "$1")
}

# Runs in a subshell, with a scratch folder of its own.
run_case() {
    local stem=$cases_folder/$1 LAUNCH_SECONDS=${LAUNCH_SECONDS:-60} subject=$1 work=$work/$host-$1
    local source=$stem.c compiler=$mpicc program=$work/$1
    [[ -e $source ]] || source=$stem.cpp compiler=$mpicxx
    mkdir "$work"
    if [[ -e $source ]]; then
        [[ ! $(head -n 1 "$source") =~ hosts=([^ ]+) || $host =~ ${BASH_REMATCH[1]} ]] || return 0
        "$compiler" -pthread "$source" -o "$program" -lm
    fi
    # shellcheck source=/dev/null
    if [[ -e $stem.sh ]]; then source "$stem.sh"; else run_by_comment "$source"; fi
}

# A small job spends most of its time waiting for its launcher, so two run at once.
cases() {
    local names name failed=()
    names=$(find "$cases_folder" -name "${CASES:-*}.*" ! -name '*.h' -printf '%f\n' | cut -d . -f 1 | sort -u)
    [[ $names ]] || fail "no case is named $CASES"
    for name in $names; do
        (run_case "$name"; touch "$work/$host-$name/is_over") &
        while (($(jobs -pr | wc -l) >= 2)); do wait -n || true; done
    done
    wait
    for name in $names; do [[ -e $work/$host-$name/is_over ]] || failed+=("$name"); done
    ((${#failed[@]} == 0)) || { echo "FAILED under $host: the cases ${failed[*]}" >&2 && exit 1; }
}

# shellcheck shell=bash disable=SC2154
# The layer is inert in children, finds an MPI that is opened late, works beneath a tool, and names a wrong set-up.

source=mpi/tests/cases/loading.c

expect_once() {
    [[ $(grep -Ec "$1" "$work/err") == 1 ]] || fail "not one line matches: $1"
}

launch_layered 2 "$program"
expect 'handled 1 collectives'
# The rest depends on the loader, and on the host only for its family.
[[ $host == *5 ]] || return 0

"$mpicc" -shared -fPIC -DTOOL "$source" -o "$work/tool.so"
"$mpicc" -c -DTOOL "$source" -o "$work/tool.o"
"$mpicc" "$source" "$work/tool.o" -o "$work/with_tool"
for way in "$work/tool.so:$layer $program" "$layer:$work/tool.so $program" "$layer $work/with_tool"; do
    launch 1 "LD_PRELOAD=${way% *}" ALLHANDS_REPORT=1 WITHOUT_CHILD=1 "${way#* }"
    expect 'handled 1 collectives'
    expect 'the tool counted to 101$'
done
launch_layered 2 PAST_THE_LAYER=1 "$program"
expect_once '^allhands: the layer served nothing'

"$mpicc" -shared -fPIC "$source" -o "$work/program.so"
launch_layered 2 python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).main(0, None))' "$work/program.so"
expect 'handled 1 collectives'

job fails -n 2 env "LD_PRELOAD=$layer" "$program" : -n 1 "$program"
expect_once '^allhands: .*preload it on every rank'

# The other family's compiler is Debian's, which is always there.
other=mpich
[[ $host == openmpi* ]] || other=openmpi
wrong_layer=$layer
(
    use_host "${other}4"
    "$mpicc" "$source" -o "$work/other"
    job fails -n 2 env "LD_PRELOAD=$wrong_layer" "$work/other"
    expect_once "^allhands: .* was built for .*, but the program uses"
)

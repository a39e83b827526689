/* Runs a random legal MPI program, and checks every byte of every buffer, with its gaps and the guards around it.
 *
 * Usage: differential SEED STEPS
 *
 * The program works out what each call must leave, so the run with the layer and the run without are held to the same
 * bytes, and a failure shows which of the two is wrong. Each host gets some legal calls wrong, so the run without is
 * made under Open MPI 5, with blocking collectives only and less a few.
 *
 * Rank 0 prints how many collectives the layer must have handled. */
#include "program.h"

#include <signal.h>
#include <unistd.h>

enum { SECONDS_PER_STEP = 20 };

uint64_t shared, own;
int handled;

/* The calls that have not been freed. Each is completed whenever this rank pleases. */
static struct call calls[4];
static MPI_Win window;
static int *cells, step;
static bool has_layer;

static const char *const NAMES[] = {"barrier", "bcast", "gather", "gatherv", "scatter", "scatterv", "allgather",
                                    "allgatherv", "alltoall", "alltoallv", "alltoallw", "reduce", "allreduce",
                                    "reduce_scatter_block", "reduce_scatter", "scan", "exscan", "", "message"};
static const char *const FORMS[] = {"blocking", "non-blocking", "persistent"};

static bool is_reduction(const struct call *call) { return call->collective >= REDUCE && call->collective <= EXSCAN; }

/* The layer passes these on. */
static bool is_on_host(const struct call *call) { return call->function && call->form != BLOCKING; }

static void check(struct call *call) {
    check_side(call, &call->send);
    check_side(call, &call->receive);
    call->is_active = false;
}

/* Completes the active calls among `count`, by one of the ways that MPI has. */
static void complete(struct call *first, int count) {
    MPI_Request requests[2 * LENGTH(calls)];
    int total = 2 * count, is_over = false, done = 0, indices[LENGTH(requests)], way = draw(&own, 6);
    /* MPICH's own calls on arrays fail or hang on its persistent collectives. */
    for (int i = 0; i < count; i++) way = first[i].form == PERSISTENT && is_on_host(&first[i]) ? 1 : way;
    snprintf(context, sizeof context, "step %d: completing calls in way %d", step, way);
    for (int i = 0; i < total; i++) requests[i] = first[i / 2].is_active ? first[i / 2].requests[i % 2] : MPI_REQUEST_NULL;
    if (way == 0) MPI_Waitall(total, requests, MPI_STATUSES_IGNORE);
    for (int i = total - 1; way == 1 && i >= 0; i--) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    while (way == 2 && done != MPI_UNDEFINED) MPI_Waitany(total, requests, &done, MPI_STATUS_IGNORE);
    while (way == 3 && done != MPI_UNDEFINED) MPI_Waitsome(total, requests, &done, indices, MPI_STATUSES_IGNORE);
    for (; way == 4 && !is_over; sched_yield()) MPI_Testall(total, requests, &is_over, MPI_STATUSES_IGNORE);
    for (; way == 5 && done < total; sched_yield()) MPI_Test(&requests[done], &is_over, MPI_STATUS_IGNORE), done += is_over;
    for (int i = 0; i < count; i++) {
        if (!first[i].is_active) continue;
        CHECK((requests[2 * i] == MPI_REQUEST_NULL) == (first[i].form != PERSISTENT));
        check(&first[i]);
    }
}

static void free_call(struct call *call) {
    if (call->is_active) complete(call, 1);
    if (call->form == PERSISTENT) MPI_Request_free(call->requests);
    if (call->function) MPI_Op_free(&call->op);
    free_side(&call->send), free_side(&call->receive);
    *call = (struct call){0};
}

/* MPICH puts a delete callback off while a request of its own uses the communicator. */
void release(MPI_Comm comm) {
    for (struct call *call = calls; call < calls + LENGTH(calls); call++)
        if (call->on.comm == comm && (call->form == PERSISTENT || call->function || call->collective == MESSAGE)) free_call(call);
}

static void run(struct call *call) {
    uint64_t salt = scramble(++shared);
    fill_side(&call->send), fill_side(&call->receive);
    if (call->collective != BARRIER) (is_reduction(call) ? fill_reduction : fill_transfer)(call, salt);
    snprintf(context, sizeof context, "%s", call->description);
    CHECK((call->form == PERSISTENT ? MPI_Start(call->requests) : make_call(call)) == MPI_SUCCESS);
    handled += call->collective != MESSAGE && !is_on_host(call);
    call->is_active = true;
    if (call->form == BLOCKING) check(call);
    if (!call->function && draw(&own, 2)) free_types(&call->send), free_types(&call->receive);
}

static void draw_root(struct call *call) {
    const struct group *on = &call->on;
    int root = draw(&shared, 60);
    bool holds_root = draw(&shared, 2) == (on->members[0] < on->partners[0]) && on->is_inter;
    call->is_root = (holds_root || !on->is_inter) && root % on->size == on->rank;
    call->faces_root = !holds_root;
    call->root = call->faces_root ? root % on->partner_count : call->is_root ? MPI_ROOT : MPI_PROC_NULL;
}

/* Open MPI 5.0 alone fails in these, or changes input that the layer leaves alone. */
static bool is_wrong_in_open_mpi(const struct call *call) {
    switch (call->collective) {
    case GATHER: case GATHERV: case SCATTER: case SCATTERV: case ALLGATHER: return call->on.is_inter;
    case ALLGATHERV: return true;
    case ALLTOALLW: return call->on.size == 1 && !call->on.is_inter;
    case REDUCE_SCATTER: case REDUCE_SCATTER_BLOCK: return call->in_place;
    default: return false;
    }
}

static void draw_call(struct call *call) {
    const int bounds[] = {1, 2, 8, 8, 40, 300, 300, 6000}, grains[] = {1, 1, 2, 4, 6, MAX_UNITS};
    free_call(call);
    if ((call->on = draw_group()).comm == MPI_COMM_NULL) return;
    call->collective = draw(&shared, call->on.is_inter ? SCAN : COLLECTIVES + 2);
    if (call->collective >= COLLECTIVES) call->collective = MESSAGE;
    call->form = draw(&shared, call->collective == MESSAGE ? 2 : 3);
    call->in_place = draw(&shared, 3) == 0 && !call->on.is_inter;
    call->is_large = draw(&own, 3) == 0;
    call->salt = scramble(++shared), call->grain = grains[draw(&shared, LENGTH(grains))];
    int bound = draw(&shared, 60) ? bounds[draw(&shared, LENGTH(bounds))] : 100000;
    call->length = (draw(&shared, bound + 1) + call->grain - 1) / call->grain * call->grain;
    call->is_neighbourhood = call->on.is_grid && call->collective >= ALLGATHER && call->collective <= ALLTOALLW && call->salt % 4;
    call->in_place &= !call->is_neighbourhood;
    call->requests[0] = call->requests[1] = MPI_REQUEST_NULL;
    /* What MPI ignores stays invalid. */
    call->send = call->receive = (struct side){.type = MPI_DATATYPE_NULL, .count = -1};
    draw_root(call);
    if (!has_layer && is_wrong_in_open_mpi(call)) return (void)(*call = (struct call){0});
    if (call->collective != BARRIER) (is_reduction(call) ? draw_reduction : draw_transfer)(call);
    if (!has_layer && call->collective != MESSAGE) call->form = BLOCKING;

    char unit[MPI_MAX_OBJECT_NAME] = "";
    if (call->unit) MPI_Type_get_name(call->unit->handle, unit, &(int){0});
    snprintf(call->description, sizeof call->description, "step %d: %s %s%s of %d %.24s%s, root %d, rank %d of %d%s", step,
             FORMS[call->form], NAMES[call->collective], call->in_place ? " in place" : "", call->length, unit,
             call->function ? " by a user's operator" : "", call->root, call->on.rank, call->on.size,
             call->on.is_inter ? " between groups" : call->is_neighbourhood ? " among neighbours" : "");
    if (call->form == PERSISTENT) CHECK(make_call(call) == MPI_SUCCESS);
    run(call);
}

/* Each rank writes to the next, which may be waiting in a collective by then. Only barriers order the accesses. */
static void put(void) {
    int next = (me + 1) % ranks, value = step + me;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    if (step % 2) MPI_Put(&value, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    else MPI_Accumulate(&value, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_REPLACE, window);
    MPI_Win_unlock(next, window);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, window);
    CHECK(*cells == step + (me + ranks - 1) % ranks);
    MPI_Win_unlock(me, window);
    MPI_Barrier(WORLD);
    handled += 2;
}

static void take_step(void) {
    int action = draw(&shared, 100);
    struct call *call = &calls[draw(&shared, LENGTH(calls))];
    if (action < 4 || step < 8) replace_group();
    else if (action < 6) draw_attribute();
    else if (action < 7) put();
    else if (action >= 30) draw_call(call);
    else if (call->form == PERSISTENT) complete(call, 1), run(call);
    if (draw(&own, 4) == 0) complete(calls, 1 + draw(&own, LENGTH(calls)));
}

static void report(const char *fault) {
    fprintf(stderr, "rank %d, %s: %s\n", me, context, fault);
    for (struct call *call = calls; call < calls + LENGTH(calls); call++)
        if (call->is_active) fprintf(stderr, "rank %d has not completed %s\n", me, call->description);
    sleep(1), _exit(1);
}

static void report_hang(int signal) { report("it hangs"); }

static void report_error(MPI_Comm *comm, int *code, ...) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(*code, text, &(int){0});
    report(text);
}

int main(int argc, char **argv) {
    start_mpi();
    MPI_Errhandler handler;
    CHECK(argc == 3 && ranks <= MAX_RANKS);
    MPI_Win_allocate(16, sizeof *cells, MPI_INFO_NULL, WORLD, &cells, &window);
    has_layer = getenv("LD_PRELOAD");
    MPI_Comm_create_errhandler(report_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    start_groups();
    signal(SIGALRM, report_hang);
    for (step = 0; step < atoi(argv[2]); step++) {
        shared = hash(atoi(argv[1]), 0, 0) + ((uint64_t)step << 32), own = hash(shared, me, 1);
        snprintf(context, sizeof context, "step %d", step);
        alarm(SECONDS_PER_STEP);
        take_step();
    }
    for (int i = 0; i < LENGTH(calls); i++) free_call(&calls[i]);
    finish_groups();
    MPI_Win_free(&window);
    if (me == 0) printf("%d\n", handled);
    return MPI_Finalize();
}

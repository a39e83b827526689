/* Communicators that come and go, and their attributes. Each slot divides the world among its ranks' communicators. */
#include "program.h"

/* The first slot is the world, and stays. */
static struct group slots[6];
static int key, attributes;

static void list_ranks(MPI_Group group, int *size, int members[]) {
    MPI_Group world;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, size);
    for (int rank = 0; rank < *size; rank++) MPI_Group_translate_ranks(group, 1, &rank, world, &members[rank]);
    MPI_Group_free(&group), MPI_Group_free(&world);
}

static struct group describe(MPI_Comm comm) {
    struct group on = {.comm = comm};
    MPI_Group group;
    int is_inter, topology;
    if (comm == MPI_COMM_NULL) return on;
    MPI_Comm_test_inter(comm, &is_inter);
    MPI_Comm_rank(comm, &on.rank);
    MPI_Comm_group(comm, &group);
    list_ranks(group, &on.size, on.members);
    ((on.is_inter = is_inter) ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &group);
    list_ranks(group, &on.partner_count, on.partners);
    MPI_Topo_test(comm, &topology);
    if ((on.is_grid = topology == MPI_CART)) MPI_Cart_shift(comm, 0, 1, &on.neighbours[0], &on.neighbours[1]);
    for (int *it = on.neighbours; it < on.neighbours + 2; it++) *it = *it == MPI_PROC_NULL ? MISSING : on.members[*it];
    return on;
}

static int copy_attribute(MPI_Comm comm, int key, void *state, void *value, void *copy, int *is_copied) {
    *(void **)copy = value, *is_copied = true, attributes++;
    return MPI_SUCCESS;
}

/* As libraries do that keep their state on a communicator, this makes a last collective on it. */
static int delete_attribute(MPI_Comm comm, int key, void *value, void *state) {
    struct group on = describe(comm);
    int mine = 1 << me, all = 0;
    MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_SUM, comm);
    for (int i = 0; i < on.partner_count; i++) all -= 1 << on.partners[i];
    CHECK(all == 0);
    attributes--;
    return MPI_SUCCESS;
}

void start_groups(void) {
    MPI_Comm_create_keyval(copy_attribute, delete_attribute, &key, NULL);
    for (int slot = 0; slot < LENGTH(slots); slot++) slots[slot] = describe(slot ? MPI_COMM_NULL : WORLD);
}

struct group draw_group(void) { return slots[draw(&shared, LENGTH(slots))]; }

void draw_attribute(void) {
#ifndef I_MPI_VERSION /* It runs a delete callback at different points on different ranks. */
    MPI_Comm comm = draw_group().comm;
    if (comm != MPI_COMM_NULL && comm != WORLD) MPI_Comm_set_attr(comm, key, NULL), attributes++;
#endif
}

static MPI_Comm draw_intercommunicator(const struct group *parent) {
    MPI_Comm half, made;
    int cut = 1 + draw(&shared, parent->size - 1), is_low = parent->rank < cut;
    /* A communicator of its own keeps the leaders' messages from the program's wildcards. */
    MPI_Comm bridge;
    MPI_Comm_split(parent->comm, 0, 0, &bridge);
    MPI_Comm_split(parent->comm, is_low, 0, &half);
    MPI_Intercomm_create(half, 0, bridge, is_low ? cut : 0, 1, &made);
    MPI_Comm_free(&half), MPI_Comm_free(&bridge);
    return made;
}

static MPI_Comm draw_subset(const struct group *parent) {
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Group all, rest;
    int left_out = draw(&shared, parent->size);
    MPI_Comm_group(parent->comm, &all);
    MPI_Group_excl(all, 1, &left_out, &rest);
    MPI_Comm_create(parent->comm, rest, &made);
    MPI_Group_free(&all), MPI_Group_free(&rest);
    return made;
}

static MPI_Comm draw_child(const struct group *parent) {
    MPI_Comm made, comm = parent->comm;
    MPI_Request request;
    int way = draw(&shared, parent->is_inter ? 4 : parent->size > 1 ? 9 : 6);
    snprintf(strchr(context, 0), 40, ", making a communicator in way %d", way);
    switch (way) {
    case 0: MPI_Comm_dup(comm, &made); break;
    case 1: MPI_Comm_idup(comm, &made, &request), MPI_Wait(&request, MPI_STATUS_IGNORE); break;
    case 2: MPI_Comm_split(comm, parent->is_inter ? 0 : draw(&own, 2), draw(&own, 9), &made); break;
    case 3:
        if (parent->is_inter) MPI_Intercomm_merge(comm, parent->members[0] > parent->partners[0], &made);
        else MPI_Comm_split(comm, 0, draw(&own, 9), &made);
        break;
    case 4: MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, -parent->rank, MPI_INFO_NULL, &made); break;
    case 5: MPI_Cart_create(comm, 1, &parent->size, &(int){scramble(~shared) % 3 > 0}, false, &made); break;
    case 6: return draw_subset(parent);
    default: return draw_intercommunicator(parent);
    }
    return made;
}

static void empty(struct group *slot) {
    if (slot->comm == MPI_COMM_NULL) return;
    release(slot->comm);
    MPI_Comm_free(&slot->comm);
}

/* The old one goes first, so that the new one is likely to get its handle. */
void replace_group(void) {
    int slot = 1 + draw(&shared, LENGTH(slots) - 1), parent = draw(&shared, 2) ? 0 : draw(&shared, LENGTH(slots));
    empty(&slots[slot]);
    if (parent == slot) parent = 0;
    if (slots[parent].comm != MPI_COMM_NULL) slots[slot] = describe(draw_child(&slots[parent]));
}

void finish_groups(void) {
    for (int slot = 1; slot < LENGTH(slots); slot++) empty(&slots[slot]);
    CHECK(attributes == 0);
    MPI_Comm_free_keyval(&key);
}

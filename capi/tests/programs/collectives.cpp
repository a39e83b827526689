// allhands.hpp on three or more ranks: collectives, teams, windows, and what it refuses.
#include "check.hpp"

static void every_collective(const ah::team &world) {
    const int rank = world.rank(), size = world.size(), last = size - 1, total = size * last / 2;
    ints all(size), none, counts = series(size, 0), uneven(total), mine(rank, rank);
    for (int each = 0, at = 0; each < size; at += each++) std::fill_n(uneven.begin() + at, each, each);
    int value = rank;
    world.barrier();
    world.bcast(value, last);
    EXPECT(value == last);
    world.reduce(rank, value, ah::op::sum, 0);
    EXPECT(value == (rank ? last : total));
    world.allreduce(rank, value, ah::op::min);
    EXPECT(value == 0);
    world.scan(1, value, ah::op::sum);
    EXPECT(value == rank + 1);
    world.exscan(2, value, ah::op::sum);
    EXPECT(value == (rank ? 2 * rank : 1));
    world.gather(rank, rank == 1 ? all : none, 1);
    EXPECT(rank != 1 || all == counts);
    world.scatter(rank == 1 ? all : none, value, 1);
    EXPECT(value == rank);
    world.allgather(3 * rank, all);
    EXPECT(all == series(size, 0, 3));
    world.alltoall(series(size, 100 * rank), all);
    EXPECT(all == series(size, rank, 100));
    world.reduce_scatter_block(counts, value, ah::op::sum);
    EXPECT(value == rank * size);

    ints whole(total), part(rank);
    world.gatherv(mine, whole, counts, 0);
    EXPECT(rank != 0 || whole == uneven);
    world.scatterv(whole, counts, part, 0);
    EXPECT(part == mine);
    world.allgatherv(mine, whole, std::vector<size_t>(counts.begin(), counts.end()));
    EXPECT(whole == uneven);
    world.reduce_scatter(whole, counts, part, ah::op::sum);
    EXPECT(part == ints(rank, rank * size));
    world.alltoallv(series(size, 100 * rank), ints(size, 1), all, {ints(size, 1), series(size, last, -1)});
    EXPECT(all == series(size, 100 * last + rank, -100));

    all.assign(size, rank);
    world.allgather(ah::in_place, all);
    EXPECT(all == counts);
    world.reduce_scatter_block(ah::in_place, all, ah::op::sum);
    EXPECT(all[0] == rank * size);

    EXPECT(world.allreduce_value(0.5, ah::op::sum) == 0.5 * size);
    EXPECT(!world.allreduce_value(rank == 0, ah::op::logical_and));
    EXPECT(world.reduce_value(rank, ah::op::max, 1).value_or(-1) == (rank == 1 ? last : -1));
    EXPECT(world.exscan_value(1, ah::op::sum).value_or(-1) == (rank ? rank : -1));
    EXPECT(world.allgather_value(rank) == counts && world.allgather_value(rank == 1)[1]);
    EXPECT(world.allgather_vectors(mine)[last] == ints(last, last));
    std::string text = rank == 2 ? "from two" : "";
    world.bcast_vector(text, 2);
    EXPECT(text == "from two");
    std::array terms{1e100, 1.0, -1e100};
    EXPECT(world.exact_sum(terms) == size && world.exact_dot(terms, std::vector(3, 2.0)) == 2 * size);
}

static void types_are_deduced(const ah::team &world) {
    const int rank = world.rank(), size = world.size();
    EXPECT(world.allreduce_value(int8_t(-rank), ah::op::min) == 1 - size);
    EXPECT(world.allreduce_value(uint16_t(rank ? 1 : 40000), ah::op::max) == 40000);
    EXPECT(world.allreduce_value(1ull << 63 >> rank, ah::op::max) == 1ull << 63);
    EXPECT(world.allreduce_value(std::complex(1.f, 2.f), ah::op::sum).imag() == 2.f * size);
    EXPECT(world.allreduce_value(ah::located<double>{rank == 1 ? 9.0 : 0.0, rank}, ah::op::maxloc).index == 1);
    double grid[3][4] = {};
    grid[2][3] = 1;
    world.allreduce(ah::in_place, grid, ah::op::sum);
    EXPECT(grid[2][3] == size);

    struct map {
        long scale, shift;
    };
    ah::user_op<map> compose([](map f, map g) { return map{g.scale * f.scale, g.scale * f.shift + g.shift}; });
    long digits = 0;
    for (int each = 0; each < size; each++) digits = 10 * digits + each;
    EXPECT(world.allreduce_value(map{10, rank}, compose).shift == digits);
}

static void forms_and_strides(const ah::team &world) {
    const int rank = world.rank(), size = world.size();
    int mine = 1, total = 0;
    // The operator is gone before the call first runs.
    ah::request often = world.allreduce(mine, total, ah::user_op<int>([bias = ints{0}](int left, int right) {
        return left + right + bias[0];
    }), ah::persistent.order(ah::order::any));
    for (mine = 1; mine < 4; mine++) {
        often.start();
        while (!often.test()) {}
        EXPECT(total == mine * size);
    }

    ints values = series(8, rank);
    std::vector<ah::request> requests;
    for (int index = 0; index < 8; index++)
        requests.push_back(world.bcast(ah::span(values).subspan(index, 1), 0, ah::nonblocking.exit(ah::mode::all)));
    ah::wait_all(requests);
    EXPECT(values == series(8, 0));
    {
        ah::request dropped = world.allreduce(ah::in_place, values, ah::op::sum, ah::nonblocking);
    }
    EXPECT(values == series(8, 0, size));

    ah::strides<int> column({{3, 4}});
    ints matrix = series(12, 0), columns(3 * size);
    world.allgather(ah::span(matrix).subspan(1), columns, ah::blocking.input_strides(column));
    EXPECT(ints(columns.end() - 3, columns.end()) == series(3, 1, 4));
    THROWS_ARGUMENT("strides span 9", world.bcast(values, 0, ah::blocking.output_strides(column)));
}

static void teams(const ah::team &world) {
    const int rank = world.rank(), size = world.size();
    ah::team half = world.split(rank % 2), pair = world.subset({2, 0});
    EXPECT(half.rank() == rank / 2 && bool(pair) == (rank == 0 || rank == 2));
    EXPECT(!pair || pair.allgather_value(rank) == (ints{2, 0}));
    half.free();
    THROWS_ARGUMENT("null", half.barrier());
    EXPECT(world.split_by(ah::level::node).size() <= size);
    EXPECT(ah::team::borrow(world.get()).allreduce_value(1, ah::op::sum) == size);

    ah::team inter = world.inter({0}, series(size - 1, 1));
    auto gathered = inter.gather_vectors(ints(rank, 7), rank ? 0 : int(AH_ROOT_HERE));
    EXPECT(rank ? gathered.empty() : int(gathered.size()) == inter.remote_size() && gathered[1] == ints(2, 7));
}

static void windows(const ah::team &world) {
    const int rank = world.rank(), size = world.size(), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    ah::window<int> ring(world, 4);
    ah::registered<int> from(world, 2);
    ints into(2);
    ah::registered<int> registration(world, into);
    from[1] = rank;
    ring.put(next, 0, rank);
    ring.put_signal(next, 2, from, ah::nonblocking).wait();
    ring.wait_signal(previous);
    EXPECT(!ring.test_signal(previous) && ring.size_of(next) == 4);
    EXPECT(ring.part(rank)[0] == previous && ring.part(rank)[3] == previous);
    ring.get(next, 2, into);
    EXPECT(into == (ints{0, rank}));
    THROWS_ARGUMENT("", ring.put(next, SIZE_MAX / 4 + 1, rank));
    ring.flush(next);
    ring.free();

    ah::window<int64_t> words(world, 2);
    EXPECT(world.allreduce_value(words.fetch_add(0, 0, -1), ah::op::min) == 1 - size);
    EXPECT(words.swap(next, 1, 5) == 0 && words.compare_swap(next, 1, 5, 6) == 5);
    words.flush_all();
}

static void mistakes(const ah::team &world) {
    const int size = world.size();
    ints two(2), three(3), many(size + 1);
    THROWS_ARGUMENT("2 elements in the input but 3", world.allreduce(two, three, ah::op::sum));
    THROWS_ARGUMENT("equal blocks", world.allgather(0, many));
    THROWS_ARGUMENT("entries each", world.allgatherv(0, many, {1, 1}));
    THROWS_ARGUMENT("its buffer has 2", world.allgatherv(0, two, ints(size, 1)));
    THROWS_ARGUMENT("has -1 elements", world.allgatherv(0, many, ints(size, -1)));
    THROWS_ARGUMENT("for a count of 1", world.reduce_scatter(many, ints(size, 1), two, ah::op::sum));
    THROWS_ARGUMENT("bools", world.allreduce_value(true, ah::op::sum));
    THROWS_ARGUMENT("lengths 1 and 2", world.exact_dot(std::vector(1, 0.0), std::vector(2, 0.0)));
    THROWS_ARGUMENT("from offset 3", ah::span(two).subspan(3));
    THROWS_ARGUMENT("root", world.bcast(two, size));

    ah::team named = world.duplicate();
    named.set_name("solver");
    THROWS(AH_ERR_MISMATCH, "", named.allreduce(ah::in_place, world.rank() ? two : three, ah::op::sum));

    // The ranks that do not apply the operator hear of a loss.
    bool has_failed = false;
    try {
        world.duplicate().allreduce_value(1, ah::user_op<int>([](int, int) -> int { throw 0; }));
    } catch (const ah::error &error) {
        has_failed = error.status() == AH_ERR_OPERATOR;
        EXPECT(has_failed || (error.status() == AH_ERR_LOST && error.peer()));
    }
    EXPECT(world.allreduce_value(has_failed, ah::op::logical_or));

    // One rank leaves a scope by an exception, and must not wait there for the others to free the team and the window.
    ah::team longer = world.duplicate();
    ah::window<int> window(world, 1);
    try {
        if (world.rank() == 0) {
            auto owners = std::pair(std::move(longer), std::move(window));
            throw 0;
        }
    } catch (int) {
    }
    world.barrier();
}

static void jobs_of_one_rank() {
    struct unreachable {};
    try {
        ah::team never = ah::init_with(0, 1, [](const void *, void *, size_t) { throw unreachable{}; });
        EXPECT(!never);
    } catch (unreachable) {
    }
    ah::team alone = ah::init_with(0, 1, [](const void *mine, void *all, size_t bytes) { memcpy(all, mine, bytes); });
    ah::window<int> outlived(alone, 1);
    alone.free();
}

int main() {
    if (!getenv("ALLHANDS_NODES")) jobs_of_one_rank();
    // The job lasts as long as any of its owners.
    ah::team world = ah::init().duplicate();
    every_collective(world);
    types_are_deduced(world);
    forms_and_strides(world);
    teams(world);
    windows(world);
    mistakes(world);
    puts("passed");
}

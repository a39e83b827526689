// allhands.hpp on three or more ranks: messages, neighbours, and going on after a failure.
#include "check.hpp"

#include <map>

static void messages(const ah::team &world, int next, int previous) {
    const int rank = world.rank();
    world.send(series(rank, 5), next, 1);
    world.send(std::string("text"), next, 2);
    EXPECT(world.probe(previous, 2).count == 4 && !world.try_probe(ah::any, 9));
    auto [elements, what] = world.receive_vector<int>(ah::any, 1);
    EXPECT(elements == series(previous, 5) && what.rank == previous);
    char text[16] = {};
    EXPECT(world.receive(text, previous, 2).count == 4 && !strcmp(text, "text"));

    ints matrix = series(12, 100 * rank), column(3);
    ah::strides<int> down({{3, 4}});
    world.exchange(ah::span(matrix).subspan(1), next, column, previous, 3, ah::blocking.input_strides(down));
    EXPECT(column == series(3, 100 * previous + 1, 4));
    EXPECT(world.receive(column, ah::no_neighbor, 3).rank == ah::no_neighbor);

    int value = -1, total = 0, seen = 0;
    std::vector<ah::request> requests;
    requests.push_back(world.receive(value, ah::any, 4, ah::nonblocking));
    requests.push_back(world.send(rank, next, 4, ah::nonblocking));
    requests.push_back(world.allreduce(rank, total, ah::op::max, ah::nonblocking));
    while (auto index = ah::wait_any(requests)) seen += 1 << 4 * *index;
    EXPECT(seen == 0x111 && value == previous && requests[0].received()->tag == 4 && !requests[1].received());

    ah::request often = world.exchange(total, next, value, previous, 5, ah::persistent);
    for (total = 0; total < 3; total++) {
        often.start();
        EXPECT(often.received()->count == 1 && value == total);
    }

    ah::request unwanted = world.receive(value, previous, 6, ah::nonblocking);
    EXPECT(unwanted.cancel() && !unwanted.received());
    THROWS_ARGUMENT("", ah::request waiting = world.receive(value, previous, 6, ah::nonblocking); world.send(1, -1, 6));
    world.send(1.0, next, 7);
    THROWS(AH_ERR_MISMATCH, "f64", world.receive_vector<int64_t>(previous, 7));

    using parcels = std::vector<std::pair<int, ints>>;
    EXPECT(world.sparse_exchange(std::map<int, ints>{{next, series(rank + 1, 0)}}) ==
           (parcels{{previous, series(previous + 1, 0)}}));
    EXPECT(world.sparse_exchange(parcels()).empty());
}

static void active(const ah::team &world, int next) {
    enum { ASK, ANSWER, FAIL };
    auto total = std::make_shared<double>(0);
    ah::team team = world.duplicate();
    team.set_handler<int>(ASK, [](ah::active<int> message) { message.reply(0.5 * message.data[1], ANSWER); });
    team.set_handler<double>(ANSWER, [total](ah::active<double> message) { *total += message.data[0]; });
    team.set_handler<int>(FAIL, [](ah::active<int>) { throw 0; });
    team.send_active(ints{0, 7}, next, ASK);
    team.poll();
    team.flush_active();
    EXPECT(*total == 3.5);
    world.barrier();
    if (world.rank() == 0) THROWS(AH_ERR_OPERATOR, "handler", team.send_active(1, 0, FAIL); for (;;) team.poll());
    team = ah::team();
    EXPECT(total.use_count() == 1);
}

static void neighbours(const ah::team &world, int next, int previous) {
    const int rank = world.rank();
    ah::team ring = world.grid({world.size()}, {true});
    ints two(2), three(3);
    EXPECT(ring.sources() == (ints{previous, next}) && ring.coordinates() == ints{rank});
    ring.neighbor_allgather(rank, two);
    EXPECT(two == ring.destinations());
    ring.neighbor_alltoall(ints{-rank, rank}, two);
    EXPECT(two == (ints{previous, -next}));
    ring.neighbor_alltoallv(ints(3, rank), {1, 2}, three, {2, 1});
    EXPECT(three == (ints{previous, previous, next}));
    THROWS_ARGUMENT("2 equal blocks", ring.neighbor_allgather(rank, three));

    ah::team chain = world.graph(ints(rank > 0, previous), ints(next > 0, next));
    ints arrived(rank);
    chain.neighbor_allgatherv(ints(rank + 1, rank), arrived, ints(rank > 0, rank));
    EXPECT(arrived == ints(rank, previous));

    ah::window<int> window(world, 4);
    ah::strides<int> odd({{2, 2}});
    window.put_signal(next, 1, ints{7, 8}, ah::blocking.output_strides(odd));
    EXPECT(window.wait_any_signal() == previous && !window.test_any_signal() && window.part(rank)[3] == 8);
}

int main() {
    ah::team world = ah::init();
    const int next = (world.rank() + 1) % world.size(), previous = (world.rank() + world.size() - 1) % world.size();
    messages(world, next, previous);
    active(world, next);
    neighbours(world, next, previous);
    EXPECT(world.agree(true) && !world.agree(world.rank() != 1));
    auto [rest, lost] = world.duplicate().shrink();
    EXPECT(lost.empty() && rest.allreduce_value(1, ah::op::sum) == world.size());
    puts("passed");
}

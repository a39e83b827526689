// Part of allhands.hpp: the collectives of a grid or a graph.
#ifndef ALLHANDS_NEIGHBOURHOOD_HPP
#define ALLHANDS_NEIGHBOURHOOD_HPP

#include "messages.hpp"

namespace allhands::detail {

// Block i of an output comes from source i, and block j of an alltoall's input goes to destination j.
class neighbourhood : public messages {
public:
    std::vector<int> sources() const {
        std::vector<int> ranks(degrees().first);
        check(ah_team_neighbors(handle_, ranks.data(), nullptr));
        return ranks;
    }

    std::vector<int> destinations() const {
        std::vector<int> ranks(degrees().second);
        check(ah_team_neighbors(handle_, nullptr, ranks.data()));
        return ranks;
    }

    // This rank's place along each axis of a grid.
    std::vector<int> coordinates() const {
        std::vector<int> place(degrees().first / 2 + 1);
        check(ah_team_coordinates(handle_, place.data()));
        place.pop_back();
        return place;
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> neighbor_allgather(In &&input, Out &&output, const options<Form> &form = {}) const {
        auto a = describe<In, Out>("neighbor_allgather", input, one, output, equal(degrees().first), form);
        return drive(*this, form, [&](auto raw) {
            return ah_neighbor_allgather(handle_, a.input, a.output, a.count, a.type, raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> neighbor_allgatherv(In &&input, Out &&output, const blocks &where,
                                     const options<Form> &form = {}) const {
        auto a = describe<In, Out>("neighbor_allgatherv", input, one, output, counted(degrees().first, where), form);
        return drive(*this, form, [&](auto raw) {
            return ah_neighbor_allgatherv(handle_, a.input, a.count, a.output, where.counts(), where.displacements(),
                                          a.type, raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> neighbor_alltoall(In &&input, Out &&output, const options<Form> &form = {}) const {
        auto [from, to] = degrees();
        auto a = describe<In, Out>("neighbor_alltoall", input, equal(to), output, equal(from), form);
        return drive(*this, form, [&](auto raw) {
            return ah_neighbor_alltoall(handle_, a.input, a.output, a.count, a.type, raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> neighbor_alltoallv(In &&input, const blocks &sent, Out &&output, const blocks &received,
                                    const options<Form> &form = {}) const {
        auto [from, to] = degrees();
        holds reads = counted(to, sent), writes = counted(from, received);
        auto a = describe<In, Out>("neighbor_alltoallv", input, reads, output, writes, form);
        return drive(*this, form, [&](auto raw) {
            return ah_neighbor_alltoallv(handle_, a.input, sent.counts(), sent.displacements(), a.output,
                                         received.counts(), received.displacements(), a.type, raw);
        });
    }

private:
    std::pair<size_t, size_t> degrees() const {
        std::pair<size_t, size_t> counts;
        check(ah_team_degrees(handle_, &counts.first, &counts.second));
        return counts;
    }
};

} // namespace allhands::detail

#endif

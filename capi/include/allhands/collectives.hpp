// Part of allhands.hpp: a team's collectives.
#ifndef ALLHANDS_COLLECTIVES_HPP
#define ALLHANDS_COLLECTIVES_HPP

#include "arguments.hpp"

namespace allhands::detail {

// Who a team's ranks are. These never change, so they are asked for once.
class members : public owner<ah_team, ah_team_release> {
public:
    // This rank's number, and the number of ranks, in the team or in this rank's group of an inter-team.
    int rank() const noexcept { return rank_; }
    int size() const noexcept { return size_; }
    // The number of ranks in an inter-team's other group, or 0.
    int remote_size() const noexcept { return remote_size_; }

protected:
    void look_up() {
        check(ah_team_rank(handle_, &rank_));
        check(ah_team_size(handle_, &size_));
        check(ah_team_remote_size(handle_, &remote_size_));
    }

    size_t partners() const noexcept { return size_t(remote_size_ ? remote_size_ : size_); }
    bool is_root(int root) const noexcept { return root == (remote_size_ ? int(AH_ROOT_HERE) : rank_); }
    bool faces(int root) const noexcept { return !remote_size_ || root >= 0; }

private:
    int rank_ = 0, size_ = 0, remote_size_ = 0;
};

// The buffers' lengths give the counts, and a buffer that means nothing on a rank is ignored there.
class collectives : public members {
public:
    template <int Form = AH_BLOCKING> result<Form> barrier(const options<Form> &form = {}) const {
        return drive(*this, form, [&](auto raw) { return ah_barrier(handle_, raw); });
    }

    template <class Data, int Form = AH_BLOCKING>
    result<Form> bcast(Data &&data, int root, const options<Form> &form = {}) const {
        holds held = one.only_if(is_root(root) || faces(root));
        auto a = describe<const in_place_t &, Data>("bcast", in_place, nothing, data, held, form);
        return drive(*this, form, [&](auto raw) { return ah_bcast(handle_, a.output, a.count, a.type, root, raw); });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> reduce(In &&input, Out &&output, reducer<element<Out>> op, int root,
                        const options<Form> &form = {}) const {
        holds reads = one.only_if(faces(root)), writes = one.only_if(is_root(root));
        auto a = describe<In, Out>("reduce", input, reads, output, writes, form);
        return drive(*this, form, [&](auto raw) {
            return ah_reduce(handle_, a.input, a.output, a.count, a.type, op.handle, root, raw);
        }, op.function);
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> allreduce(In &&input, Out &&output, reducer<element<Out>> op, const options<Form> &form = {}) const {
        auto a = describe<In, Out>("allreduce", input, one, output, one, form);
        return drive(*this, form, [&](auto raw) {
            return ah_allreduce(handle_, a.input, a.output, a.count, a.type, op.handle, raw);
        }, op.function);
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> gather(In &&input, Out &&output, int root, const options<Form> &form = {}) const {
        holds reads = one.only_if(faces(root)), writes = equal(partners()).only_if(is_root(root));
        auto a = describe<In, Out>("gather", input, reads, output, writes, form);
        return drive(*this, form, [&](auto raw) {
            return ah_gather(handle_, a.input, a.output, a.count, a.type, root, raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> gatherv(In &&input, Out &&output, const blocks &where, int root,
                         const options<Form> &form = {}) const {
        holds reads = one.only_if(faces(root)), writes = counted(partners(), where).only_if(is_root(root));
        auto a = describe<In, Out>("gatherv", input, reads, output, writes, form);
        return drive(*this, form, [&](auto raw) {
            return ah_gatherv(handle_, a.input, a.count, a.output, where.counts(), where.displacements(), a.type, root,
                              raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> scatter(In &&input, Out &&output, int root, const options<Form> &form = {}) const {
        holds reads = equal(partners()).only_if(is_root(root)), writes = one.only_if(faces(root));
        auto a = describe<In, Out>("scatter", input, reads, output, writes, form);
        return drive(*this, form, [&](auto raw) {
            return ah_scatter(handle_, a.input, a.output, a.count, a.type, root, raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> scatterv(In &&input, const blocks &where, Out &&output, int root,
                          const options<Form> &form = {}) const {
        holds reads = counted(partners(), where).only_if(is_root(root)), writes = one.only_if(faces(root));
        auto a = describe<In, Out>("scatterv", input, reads, output, writes, form);
        return drive(*this, form, [&](auto raw) {
            return ah_scatterv(handle_, a.input, where.counts(), where.displacements(), a.output, a.count, a.type, root,
                               raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> allgather(In &&input, Out &&output, const options<Form> &form = {}) const {
        auto a = describe<In, Out>("allgather", input, one, output, equal(partners()), form);
        return drive(*this, form, [&](auto raw) {
            return ah_allgather(handle_, a.input, a.output, a.count, a.type, raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> allgatherv(In &&input, Out &&output, const blocks &where, const options<Form> &form = {}) const {
        auto a = describe<In, Out>("allgatherv", input, one, output, counted(partners(), where), form);
        return drive(*this, form, [&](auto raw) {
            return ah_allgatherv(handle_, a.input, a.count, a.output, where.counts(), where.displacements(), a.type,
                                 raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> alltoall(In &&input, Out &&output, const options<Form> &form = {}) const {
        holds reads = equal(partners()), writes = equal(partners());
        auto a = describe<In, Out>("alltoall", input, reads, output, writes, form);
        return drive(*this, form, [&](auto raw) {
            return ah_alltoall(handle_, a.input, a.output, a.count, a.type, raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> alltoallv(In &&input, const blocks &sent, Out &&output, const blocks &received,
                           const options<Form> &form = {}) const {
        holds reads = counted(partners(), sent), writes = counted(partners(), received);
        auto a = describe<In, Out>("alltoallv", input, reads, output, writes, form);
        return drive(*this, form, [&](auto raw) {
            return ah_alltoallv(handle_, a.input, sent.counts(), sent.displacements(), a.output, received.counts(),
                                received.displacements(), a.type, raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> reduce_scatter_block(In &&input, Out &&output, reducer<element<Out>> op,
                                      const options<Form> &form = {}) const {
        auto a = describe<In, Out>("reduce_scatter_block", input, equal(partners()), output, one, form);
        return drive(*this, form, [&](auto raw) {
            return ah_reduce_scatter_block(handle_, a.input, a.output, a.count, a.type, op.handle, raw);
        }, op.function);
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> reduce_scatter(In &&input, const blocks &shares, Out &&output, reducer<element<Out>> op,
                                const options<Form> &form = {}) const {
        auto a = describe<In, Out>("reduce_scatter", input, counted(partners(), shares), output, one, form);
        if (shares.displacements()) refuse("reduce_scatter takes no displacements");
        if (a.input != AH_IN_PLACE && !remote_size() && a.count != shares.counts()[rank()])
            refuse("reduce_scatter: the output has ", a.count, " elements for a count of ", shares.counts()[rank()]);
        return drive(*this, form, [&](auto raw) {
            return ah_reduce_scatter(handle_, a.input, a.output, shares.counts(), a.type, op.handle, raw);
        }, op.function);
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> scan(In &&input, Out &&output, reducer<element<Out>> op, const options<Form> &form = {}) const {
        auto a = describe<In, Out>("scan", input, one, output, one, form);
        return drive(*this, form, [&](auto raw) {
            return ah_scan(handle_, a.input, a.output, a.count, a.type, op.handle, raw);
        }, op.function);
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    result<Form> exscan(In &&input, Out &&output, reducer<element<Out>> op, const options<Form> &form = {}) const {
        auto a = describe<In, Out>("exscan", input, one, output, one.only_if(rank() > 0), form);
        return drive(*this, form, [&](auto raw) {
            return ah_exscan(handle_, a.input, a.output, a.count, a.type, op.handle, raw);
        }, op.function);
    }

    // Correctly rounded, whatever the number of ranks: see ah_exact_sum.
    double exact_sum(span<const double> terms) const {
        double total = 0;
        check(ah_exact_sum(handle_, terms.data(), terms.size(), &total));
        return total;
    }

    double exact_dot(span<const double> left, span<const double> right) const {
        if (left.size() != right.size())
            refuse("exact_dot: the lengths ", left.size(), " and ", right.size(), " differ");
        double total = 0;
        check(ah_exact_dot(handle_, left.data(), right.data(), left.size(), &total));
        return total;
    }
};

} // namespace allhands::detail

#endif

// Part of allhands.hpp: starting a job, and making teams.
#ifndef ALLHANDS_TEAM_HPP
#define ALLHANDS_TEAM_HPP

#include "neighbourhood.hpp"

#include <exception>
#include <numeric>

namespace allhands {

enum class threads { single = AH_THREADS_SINGLE, multiple = AH_THREADS_MULTIPLE, progress = AH_THREADS_PROGRESS };
enum class level { node = AH_LEVEL_NODE, package = AH_LEVEL_PACKAGE, cache = AH_LEVEL_CACHE };

// An ordered set of ranks, which all make the same collective calls in the same order. Destroying it frees it without
// waiting. A rank that is in no new team gets an empty one, which converts to false.
class team : public detail::neighbourhood {
public:
    team() = default;

    // A team that C code has made, and will free.
    static team borrow(ah_team handle) {
        team borrowed;
        borrowed.handle_ = handle;
        borrowed.is_borrowed_ = true;
        borrowed.look_up();
        return borrowed;
    }

    // Sets what this rank's errors call the team.
    void set_name(const std::string &name) const { check(ah_team_set_name(handle_, name.c_str())); }

    team duplicate() const { return child(ah_team_duplicate); }
    team split(int64_t colour, int64_t key = 0) const { return child(ah_team_split, colour, key); }
    team split_by(level shared) const { return child(ah_team_split_by, int(shared)); }
    team subset(const detail::list<int> &ranks) const { return child(ah_team_subset, ranks.data(), ranks.size()); }
    team inter(const detail::list<int> &first, const detail::list<int> &second) const {
        return child(ah_team_inter, first.data(), first.size(), second.data(), second.size());
    }

    // The same ranks with neighbours: see ah_team_grid and ah_team_graph.
    team grid(const detail::list<int> &sizes, const detail::list<int> &periodic) const {
        if (sizes.size() != periodic.size()) detail::refuse("grid: give a size and a periodic flag for each axis");
        return child(ah_team_grid, sizes.data(), periodic.data(), sizes.size());
    }
    team graph(const detail::list<int> &sources, const detail::list<int> &destinations) const {
        return child(ah_team_graph, sources.data(), sources.size(), destinations.data(), destinations.size());
    }

    // After a failure: a team of the ranks that are left, and those that are lost, as this team numbers them.
    std::pair<team, std::vector<int>> shrink() const {
        std::vector<int> lost(partners() + size_t(size()));
        int count = 0;
        auto make = [&](ah_team parent, ah_team *rest) { return ah_team_shrink(parent, rest, lost.data(), &count); };
        team made = child(make);
        lost.resize(size_t(count));
        return {std::move(made), std::move(lost)};
    }

    // Whether every rank took part and succeeded. All survivors get the same answer, even on a team that has failed.
    bool agree(bool succeeded) const {
        int everywhere = 0;
        check(ah_agree(handle_, succeeded, &everywhere));
        return everywhere;
    }

    // Waits until all its ranks have freed the team, and throws a mismatch that no call has exposed. For the world it
    // ends the job, after which the job's other owners can only be destroyed.
    void free() {
        bool is_world = job_ && handle_ == job_->world;
        check(is_world ? ah_finalize(&job_->world) : ah_team_free(&handle_));
        handle_ = nullptr;
    }

    // These are the collectives of their names on one value, and return their results.

    template <class T> T allreduce_value(const T &value, detail::reducer<std::decay_t<T>> how) const {
        T result = value;
        allreduce(span(&value, 1), span(&result, 1), how);
        return result;
    }

    // Only the root gets one.
    template <class T>
    std::optional<T> reduce_value(const T &value, detail::reducer<std::decay_t<T>> how, int root) const {
        T result = value;
        reduce(span(&value, 1), span(&result, 1), how, root);
        return is_root(root) ? std::optional(result) : std::nullopt;
    }

    // Rank 0 gets none.
    template <class T> std::optional<T> exscan_value(const T &value, detail::reducer<std::decay_t<T>> how) const {
        T result = value;
        exscan(span(&value, 1), span(&result, 1), how);
        return rank() > 0 ? std::optional(result) : std::nullopt;
    }

    template <class T> T bcast_value(T value, int root) const {
        bcast(span(&value, 1), root);
        return value;
    }

    template <class T> std::vector<T> allgather_value(const T &value) const {
        // A std::vector<bool> is no buffer.
        std::vector<std::conditional_t<std::is_same_v<T, bool>, char, T>> all(partners(), value);
        check(ah_allgather(handle_, &value, all.data(), 1, type_of<T>, nullptr));
        return {all.begin(), all.end()};
    }

    // These need no lengths beforehand. Each makes two calls.

    // Resizes a std::vector or a std::string to the root's length, and fills it.
    template <class Container> void bcast_vector(Container &data, int root) const {
        data.resize(bcast_value(data.size(), root));
        bcast(data, root);
    }

    // Every rank's elements in rank order on the root, and no vectors elsewhere.
    template <class In> auto gather_vectors(const In &input, int root) const {
        std::vector<size_t> counts(is_root(root) ? partners() : 0);
        gather(detail::elements(input).size(), counts, root);
        return collect<detail::element<const In>>(counts, [&](auto &all) { gatherv(input, all, counts, root); });
    }

    template <class In> auto allgather_vectors(const In &input) const {
        std::vector<size_t> counts = allgather_value(detail::elements(input).size());
        return collect<detail::element<const In>>(counts, [&](auto &all) { allgatherv(input, all, counts); });
    }

private:
    friend team init(const ah_init_options &);

    template <class Make, class... Arguments> team child(Make make, Arguments... arguments) const {
        team made;
        made.job_ = job_;
        check(make(handle_, arguments..., &made.handle_));
        if (made) made.look_up();
        return made;
    }

    template <class T, class Gather>
    static std::vector<std::vector<T>> collect(const std::vector<size_t> &counts, Gather gather) {
        std::vector<T> all(std::accumulate(counts.begin(), counts.end(), size_t(0)));
        gather(all);
        std::vector<std::vector<T>> each;
        const T *next = all.data();
        for (size_t count : counts) {
            each.emplace_back(next, next + count);
            next += count;
        }
        return each;
    }
};

// Joins a job, and returns the team of all its ranks. The job ends on this rank when the last of its teams, windows,
// requests and registered buffers is destroyed, which waits for the other ranks.
[[nodiscard]] inline team init(const ah_init_options &given) {
    auto job = std::make_shared<detail::job>();
    check(ah_init(&given, &job->world));
    team world = team::borrow(job->world);
    world.job_ = std::move(job);
    return world;
}

[[nodiscard]] inline team init(threads callers = threads::single) {
    ah_init_options given = AH_INIT_OPTIONS;
    given.threads = int(callers);
    return init(given);
}

// Forms a job by the caller's own means. `allgather(const void *mine, void *all, size_t bytes)` must fill `all` with
// every rank's `mine`, in rank order. What it throws is thrown from here.
template <class Allgather>
[[nodiscard]] team init_with(int rank, int ranks, Allgather allgather, threads callers = threads::single) {
    std::pair<Allgather &, std::exception_ptr> state(allgather, nullptr);
    auto call = [](const void *mine, void *all, size_t bytes, void *context) noexcept {
        auto &[function, thrown] = *static_cast<std::pair<Allgather &, std::exception_ptr> *>(context);
        try {
            function(mine, all, bytes);
        } catch (...) {
            thrown = std::current_exception();
        }
        return thrown ? 1 : 0;
    };
    try {
        return init({sizeof(ah_init_options), call, &state, rank, ranks, int(callers), 0});
    } catch (const error &) {
        if (state.second) std::rethrow_exception(state.second);
        throw;
    }
}

} // namespace allhands

#endif

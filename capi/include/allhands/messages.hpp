// Part of allhands.hpp: a team's messages.
#ifndef ALLHANDS_MESSAGES_HPP
#define ALLHANDS_MESSAGES_HPP

#include "collectives.hpp"

#include <cstdlib>

namespace allhands {

// As the rank or the tag of a receive or a probe.
inline constexpr int any = AH_ANY;
// As a rank: that half of the call does nothing.
inline constexpr int no_neighbor = AH_NO_NEIGHBOR;

// What a handler is given. It lasts until the handler returns.
template <class T> struct active {
    int rank;
    span<const T> data;

    // Has the sender run one of its handlers.
    template <class In> void reply(const In &input, int number) const {
        auto from = detail::readable<AH_BLOCKING, const In &>(input);
        check(ah_reply(from.data(), from.size(), type_of<detail::element<const In>>, number));
    }
};

namespace detail {

template <int Form> using receipt = std::conditional_t<Form == AH_BLOCKING, received, request>;

class messages : public collectives {
public:
    template <class In, int Form = AH_BLOCKING>
    result<Form> send(In &&input, int to, int tag, const options<Form> &form = {}) const {
        auto from = readable<Form, In>(input);
        size_t count = form.settings().input.used("send", from.size());
        return drive(*this, form, [&](auto raw) {
            return ah_send(handle_, from.data(), count, type_of<element<In>>, to, tag, raw);
        });
    }

    template <class Out, int Form = AH_BLOCKING>
    receipt<Form> receive(Out &&output, int from, int tag, const options<Form> &form = {}) const {
        auto into = writable<Out>(output);
        size_t count = form.settings().output.used("receive", into.size());
        return drive_receive(form, [&](received *what, auto raw) {
            return ah_receive(handle_, into.data(), count, type_of<element<Out>>, from, tag, what, raw);
        });
    }

    template <class In, class Out, int Form = AH_BLOCKING>
    receipt<Form> exchange(In &&input, int to, Out &&output, int from, int tag, const options<Form> &form = {}) const {
        static_assert(std::is_same_v<element<In>, element<Out>>, "the input and the output differ in their type");
        auto data = readable<Form, In>(input);
        auto into = writable<Out>(output);
        size_t sent = form.settings().input.used("exchange", data.size());
        size_t room = form.settings().output.used("exchange", into.size());
        return drive_receive(form, [&](received *what, auto raw) {
            return ah_exchange(handle_, data.data(), sent, to, into.data(), room, from, type_of<element<In>>, tag, what,
                               raw);
        });
    }

    // Receives a message of any length.
    template <class T> std::pair<std::vector<T>, received> receive_vector(int from, int tag) const {
        received next = probe(from, tag);
        std::vector<T> elements(next.count);
        received what = receive(elements, next.rank, next.tag);
        return {std::move(elements), what};
    }

    received probe(int from, int tag) const {
        received next{};
        check(ah_probe(handle_, from, tag, &next));
        return next;
    }

    std::optional<received> try_probe(int from, int tag) const {
        received next{};
        int has_come = 0;
        check(ah_try_probe(handle_, from, tag, &next, &has_come));
        return has_come ? std::optional(next) : std::nullopt;
    }

    // A collective call. It takes pairs of a rank and a buffer, as a std::map holds them, and returns pairs of a rank
    // and a vector, in rank order.
    template <class Parcels> auto sparse_exchange(const Parcels &parcels) const {
        using T = element<const decltype(std::begin(parcels)->second)>;
        static_assert(alignof(T) <= 64, "the elements arrive aligned to only 64 bytes");
        std::vector<ah_parcel> sent;
        for (const auto &[rank, buffer] : parcels)
            sent.push_back({elements(buffer).data(), elements(buffer).size(), int(rank)});
        ah_parcel *list = nullptr;
        size_t count = 0;
        check(ah_sparse_exchange(handle_, sent.data(), sent.size(), type_of<T>, &list, &count));
        std::unique_ptr<void, void (*)(void *)> owned(list, std::free);
        std::vector<std::pair<int, std::vector<T>>> arrived;
        for (const ah_parcel &parcel : span(list, count)) {
            const T *first = static_cast<const T *>(parcel.data);
            arrived.emplace_back(parcel.rank, std::vector<T>(first, first + parcel.count));
        }
        return arrived;
    }

    // `handle(active<T>)` runs on this thread, inside any call that waits or tests.
    template <class T, class Handle> void set_handler(int number, Handle handle) const {
        static_assert(alignof(T) <= 16, "a handler's elements are aligned to only 16 bytes");
        auto run = [](int from, const void *data, size_t count, void *function) noexcept {
            try {
                (*static_cast<Handle *>(function))(active<T>{from, {static_cast<const T *>(data), count}});
                return 0;
            } catch (...) {
                return 1;
            }
        };
        auto release = [](void *function) noexcept { delete static_cast<Handle *>(function); };
        check(ah_set_handler(handle_, number, type_of<T>, run, new Handle(std::move(handle)), release));
    }

    template <class In> void send_active(const In &input, int to, int number) const {
        auto from = readable<AH_BLOCKING, const In &>(input);
        check(ah_send_active(handle_, from.data(), from.size(), type_of<element<const In>>, to, number));
    }

    void flush_active() const { check(ah_flush_active(handle_)); }
    void poll() const { check(ah_poll(handle_)); }

private:
    template <int Form, class Make> receipt<Form> drive_receive(const options<Form> &form, Make make) const {
        if constexpr (Form == AH_BLOCKING) {
            received what{};
            drive(*this, form, [&](auto raw) { return make(&what, raw); });
            return what;
        } else {
            // On the heap, since the request may move before the library fills it.
            auto what = std::make_shared<received>(received{no_neighbor, 0, 0});
            std::shared_ptr<const void> kept = what;
            request made = drive(*this, form, [&](auto raw) { return make(what.get(), raw); }, &kept);
            made.received_ = what.get();
            return made;
        }
    }
};

} // namespace detail
} // namespace allhands

#endif

// What the tests of allhands.hpp share.
#include "check.h"

#include <allhands.hpp>
#include <array>
#include <numeric>

namespace ah = allhands;
using ints = std::vector<int>;

template <class Call> void expect_throw(Call call, int status, const char *part, const char *what, int line) {
    try {
        call();
    } catch (const ah::error &error) {
        if (!strstr(error.what(), part)) fprintf(stderr, "%s\n", error.what());
        return expect(error.status() == status && strstr(error.what(), part), what, line, error.status());
    }
    expect(false, what, line, AH_OK);
}

#define THROWS(status, part, ...) expect_throw([&] { __VA_ARGS__; }, status, part, #__VA_ARGS__, __LINE__)
#define THROWS_ARGUMENT(part, ...) THROWS(AH_ERR_ARGUMENT, part, __VA_ARGS__)

// `count` numbers from `first`, `step` apart.
inline ints series(int count, int first, int step = 1) {
    ints values;
    for (int index = 0; index < count; index++) values.push_back(first + index * step);
    return values;
}

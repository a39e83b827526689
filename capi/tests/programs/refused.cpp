// Mistakes that allhands.hpp stops at compile time. With MISTAKES defined, each must give the message beside it.
#include <allhands.hpp>

void calls(const allhands::team &world, std::vector<int> &ints, double *pointer) {
    const std::vector<int> fixed(1);
    allhands::request lawful = world.allreduce(allhands::span(fixed), ints, allhands::op::sum, allhands::nonblocking);
    world.bcast(allhands::span(pointer, 1), 0);
#ifdef MISTAKES
    std::vector<std::string> texts(1);
    double real = 0;
    world.allreduce(ints, real, allhands::op::sum);                                     // differ in their type
    (void)world.allgather(std::vector<int>(1), ints, allhands::nonblocking);            // a temporary would be gone
    world.bcast(std::vector<float>(1), 0);                                              // the result would be lost
    world.bcast(fixed, 0);                                                              // the output is const
    world.bcast(pointer, 0);                                                            // a pointer has no length
    world.bcast(texts, 0);                                                              // give a trivially copyable
    allhands::window<float>().fetch_add(0, 0, 1);                                       // atomics need
#endif
}

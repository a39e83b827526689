// allhands for C++17: the C interface with owners, spans, deduced types and exceptions. It needs only liballhands.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
//     allhands::team world = allhands::init();
//     std::vector<double> norms = local_norms();
//     world.allreduce(allhands::in_place, norms, allhands::op::max);
//     int ranks = world.allreduce_value(1, allhands::op::sum);
//
// allhands.h says what each call does. What is in the namespace `detail` may change in any release.
#ifndef ALLHANDS_HPP
#define ALLHANDS_HPP

#include "allhands/team.hpp"
#include "allhands/window.hpp"

#endif

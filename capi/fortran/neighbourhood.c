/* What grids.inc calls. A module's own names cannot also be the binding labels of the library's functions. */
#include "descriptors.h"

int ah_fortran_team_grid(const ah_team *team, const int *sizes, size_t axes, const int *periodic, size_t flags,
                         ah_team *made) {
    *made = NULL;
    if (axes != flags) return ah_fortran_refuse("`sizes` has %zu entries but `periodic` has %zu", axes, flags);
    return ah_team_grid(*team, sizes, periodic, axes, made);
}

int ah_fortran_team_graph(const ah_team *team, const int *sources, size_t source_count, const int *destinations,
                          size_t destination_count, ah_team *made) {
    return ah_team_graph(*team, sources, source_count, destinations, destination_count, made);
}

int ah_fortran_team_degrees(const ah_team *team, size_t *sources, size_t *destinations) {
    return ah_team_degrees(*team, sources, destinations);
}

int ah_fortran_team_neighbors(const ah_team *team, int *sources, int *destinations) {
    return ah_team_neighbors(*team, sources, destinations);
}

int ah_fortran_team_coordinates(const ah_team *team, int *coordinates) {
    return ah_team_coordinates(*team, coordinates);
}

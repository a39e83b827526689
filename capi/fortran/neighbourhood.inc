! The interfaces of the neighbourhood collectives and of what grids.inc calls, which allhands.f90 includes.
subroutine ah_neighbor_allgather(team, input, output, request, options, stat) &
    bind(c, name="ah_fortran_neighbor_allgather")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), optional, asynchronous, intent(in) :: input
  type(*), dimension(..), optional, asynchronous :: output
  type(ah_request), optional, intent(out) :: request
  type(ah_options), optional, intent(in) :: options
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_neighbor_alltoall(team, input, output, request, options, stat) &
    bind(c, name="ah_fortran_neighbor_alltoall")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), optional, asynchronous, intent(in) :: input
  type(*), dimension(..), optional, asynchronous :: output
  type(ah_request), optional, intent(out) :: request
  type(ah_options), optional, intent(in) :: options
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_neighbor_allgatherv(team, input, output, counts, displacements, request, options, stat) &
    bind(c, name="ah_fortran_neighbor_allgatherv")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), optional, asynchronous, intent(in) :: input
  type(*), dimension(..), optional, asynchronous :: output
  type(*), dimension(:), optional, intent(in) :: counts, displacements
  type(ah_request), optional, intent(out) :: request
  type(ah_options), optional, intent(in) :: options
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_neighbor_alltoallv(team, input, input_counts, output, output_counts, input_displacements, &
    output_displacements, request, options, stat) bind(c, name="ah_fortran_neighbor_alltoallv")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), optional, asynchronous, intent(in) :: input
  type(*), dimension(..), optional, asynchronous :: output
  type(*), dimension(:), optional, intent(in) :: input_counts, output_counts, input_displacements, &
    output_displacements
  type(ah_request), optional, intent(out) :: request
  type(ah_options), optional, intent(in) :: options
  integer(c_int), optional, intent(out) :: stat
end subroutine
integer(c_int) function c_team_grid(team, sizes, axes, periodic, flags, made) bind(c, name="ah_fortran_team_grid")
  import
  type(ah_team), intent(in) :: team
  integer(c_int), intent(in) :: sizes(*), periodic(*)
  integer(c_size_t), value :: axes, flags
  type(ah_team), intent(out) :: made
end function
integer(c_int) function c_team_graph(team, sources, source_count, destinations, destination_count, made) &
    bind(c, name="ah_fortran_team_graph")
  import
  type(ah_team), intent(in) :: team
  integer(c_int), intent(in) :: sources(*), destinations(*)
  integer(c_size_t), value :: source_count, destination_count
  type(ah_team), intent(out) :: made
end function
integer(c_int) function c_team_degrees(team, sources, destinations) bind(c, name="ah_fortran_team_degrees")
  import
  type(ah_team), intent(in) :: team
  integer(c_size_t), intent(inout) :: sources, destinations
end function
integer(c_int) function c_team_neighbors(team, sources, destinations) bind(c, name="ah_fortran_team_neighbors")
  import
  type(ah_team), intent(in) :: team
  integer(c_int), intent(out) :: sources(*), destinations(*)
end function
integer(c_int) function c_team_coordinates(team, coordinates) bind(c, name="ah_fortran_team_coordinates")
  import
  type(ah_team), intent(in) :: team
  integer(c_int), intent(out) :: coordinates(*)
end function

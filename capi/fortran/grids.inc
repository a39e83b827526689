! The module's subroutines for grids and graphs, which allhands.f90 includes.

! As in MPI, the last axis varies fastest among the ranks, and coordinates count from 0.
subroutine ah_team_grid(team, sizes, periodic, made, stat)
  type(ah_team), intent(in) :: team
  integer(c_int), intent(in) :: sizes(:)
  logical, intent(in) :: periodic(:)
  type(ah_team), intent(out) :: made
  integer(c_int), optional, intent(out) :: stat
  call report(c_team_grid(team, sizes, size(sizes, kind=c_size_t), merge(1_c_int, 0_c_int, periodic), &
                          size(periodic, kind=c_size_t), made), stat)
end subroutine

subroutine ah_team_graph(team, sources, destinations, made, stat)
  type(ah_team), intent(in) :: team
  integer(c_int), intent(in) :: sources(:), destinations(:)
  type(ah_team), intent(out) :: made
  integer(c_int), optional, intent(out) :: stat
  call report(c_team_graph(team, sources, size(sources, kind=c_size_t), destinations, &
                           size(destinations, kind=c_size_t), made), stat)
end subroutine

subroutine ah_team_neighbors(team, sources, destinations, stat)
  type(ah_team), intent(in) :: team
  integer(c_int), allocatable, intent(out) :: sources(:), destinations(:)
  integer(c_int), optional, intent(out) :: stat
  integer(c_size_t) :: degrees(2)
  integer(c_int) :: status
  degrees = 0
  status = c_team_degrees(team, degrees(1), degrees(2))
  allocate (sources(degrees(1)), destinations(degrees(2)))
  if (status == AH_OK) status = c_team_neighbors(team, sources, destinations)
  call report(status, stat)
end subroutine

subroutine ah_team_coordinates(team, coordinates, stat)
  type(ah_team), intent(in) :: team
  integer(c_int), allocatable, intent(out) :: coordinates(:)
  integer(c_int), optional, intent(out) :: stat
  integer(c_size_t) :: degrees(2)
  integer(c_int) :: status
  degrees = 0
  status = c_team_degrees(team, degrees(1), degrees(2))
  allocate (coordinates(degrees(1) / 2))
  if (status == AH_OK) status = c_team_coordinates(team, coordinates)
  call report(status, stat)
end subroutine

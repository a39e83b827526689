! On three ranks: halos by neighbourhood collectives, and by strided puts and gets.
program halos
  use, intrinsic :: iso_c_binding
  use allhands
  implicit none
  type(ah_team) :: world
  integer :: rank, stat, next, previous

  call ah_init(world)
  call ah_team_rank(world, rank)
  next = mod(rank + 1, 3)
  previous = mod(rank + 2, 3)
  call on_a_grid()
  call on_a_graph()
  call through_a_window()
  call ah_finalize(world)
  print '(a)', 'passed'

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(len=*), intent(in) :: what
    if (holds) return
    print '(4a)', 'failed: ', what, '; last error: ', ah_error_message()
    error stop
  end subroutine

  subroutine refused(part)
    character(len=*), intent(in) :: part
    call expect(stat == AH_ERR_ARGUMENT .and. index(ah_error_message(), part) > 0, part)
  end subroutine

  subroutine on_a_grid()
    type(ah_team) :: grid
    type(ah_request) :: request
    integer, allocatable :: sources(:), destinations(:), coordinates(:)
    real, asynchronous :: faces(2, 4), halo(2, 4)
    integer :: i
    call ah_team_grid(world, [1, 3], [.false., .true.], grid)
    call ah_team_neighbors(grid, sources, destinations)
    call ah_team_coordinates(grid, coordinates)
    call expect(all(sources == [AH_NO_NEIGHBOR, AH_NO_NEIGHBOR, previous, next]), 'sources')
    call expect(all(destinations == sources) .and. all(coordinates == [0, rank]), 'coordinates')
    faces = reshape([(10 * rank + i, i = 1, 8)], [2, 4])
    halo = -1
    call ah_neighbor_alltoall(grid, faces, halo, request)
    call ah_wait(request)
    call expect(all(nint(halo) == reshape([-1, -1, -1, -1, 10 * previous + [7, 8], 10 * next + [5, 6]], [2, 4])), 'halo')
    call ah_neighbor_allgather(grid, real(rank), halo(1, :))
    call expect(all(nint(halo(1, :)) == [-1, -1, previous, next]), 'allgather')
    call ah_neighbor_alltoall(grid, faces, halo(:, 1:3), stat=stat)
    call refused('4 equal blocks')
    call ah_team_free(grid)
    call ah_team_grid(world, [3], [.true., .true.], grid, stat)
    call refused('`periodic` has 2')
  end subroutine

  ! Each rank sends to those above it.
  subroutine on_a_graph()
    type(ah_team) :: graph
    integer :: got(3), i
    call ah_team_graph(world, [(i, i = 0, rank - 1)], [(i, i = rank + 1, 2)], graph)
    got = -1
    call ah_neighbor_alltoall(graph, [(10 * rank + i, i = rank + 1, 2)], got(1:rank))
    call expect(all(got == [[(10 * i + rank, i = 0, rank - 1)], [(-1, i = rank, 2)]]), 'alltoall')
    call ah_neighbor_allgatherv(graph, [(rank, i = 0, rank)], got, [(i + 1, i = 0, rank - 1)])
    call expect(rank < 2 .or. all(got == [0, 1, 1]), 'allgatherv')
    call ah_neighbor_alltoallv(graph, [7 + rank], [(1, i = rank + 1, 2)], got, [(1, i = 1, rank)], &
                               [(0, i = rank + 1, 2)], [(3 - i, i = 1, rank)])
    call expect(rank < 2 .or. all(got == [0, 8, 7]), 'alltoallv')
    call ah_neighbor_allgatherv(graph, rank, got, [1, 1, 1], stat=stat)
    call refused('sources')
    call ah_team_free(graph)
  end subroutine

  ! Each part is a field of 4 by 3, and the last row of one goes to the first row of the next.
  subroutine through_a_window()
    type(ah_window) :: window
    type(ah_request) :: request
    type(c_ptr) :: start
    integer, pointer :: field(:, :)
    integer, asynchronous :: corners(4, 3)
    integer :: from, i
    logical :: has_come
    call ah_window_create(world, 12, rank, window)
    call ah_window_part(window, rank, start)
    call c_f_pointer(start, field, [4, 3])
    field = reshape([(100 * rank + i, i = 1, 12)], [4, 3])
    call ah_barrier(world)
    call ah_put_signal_strided(window, next, 0, [4], field(4, :))
    call ah_wait_any_signal(window, from)
    call expect(from == previous .and. all(field(1, :) == 100 * previous + [4, 8, 12]), 'a strided put')
    call ah_test_any_signal(window, from, has_come)
    call expect(.not. has_come, 'no second signal')
    corners = 0
    call ah_get_strided(window, next, 1, [2, 8], corners(1:4:3, 1:3:2), request)
    call ah_wait(request)
    call expect(all(corners(1:4:3, 1:3:2) == 100 * next + reshape([2, 4, 10, 12], [2, 2])), 'a strided get')
    call expect(count(corners /= 0) == 4, 'the gaps')
    call ah_get_strided(window, next, 3, [4], corners(2, 3:1:-1))
    call expect(all(corners(2, :) == 100 * next + [12, 8, 4]), 'a section that runs backwards')
    call ah_put_strided(window, next, 0, [1, 4], field(4, :), stat=stat)
    call refused('each of 1 dimensions')
    call ah_put_strided(window, next, 4, [4], field(4, :), stat=stat)
    call refused('do not fit')
    call ah_window_free(window)
  end subroutine

end program

! Rank 1 is killed. The others agree, shrink, go on, and end with no error.
program recovery
  use allhands
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  interface
    integer(c_int) function raise(signal) bind(c)
      import
      integer(c_int), value :: signal
    end function
  end interface
  integer, parameter :: SIGKILL = 9
  type(ah_team) :: world, team, again
  integer :: rank, stat, total
  integer, allocatable :: lost(:)
  logical :: everywhere

  call ah_init(world)
  call ah_team_rank(world, rank)
  call ah_agree(world, .true., everywhere)
  if (.not. everywhere) error stop "all had succeeded"
  if (rank == 1) stat = raise(SIGKILL)

  call ah_barrier(world, stat=stat)
  call ah_agree(world, stat == AH_OK, everywhere)
  if (stat /= AH_ERR_LOST .or. everywhere) error stop "the death went unnoticed"
  call ah_team_shrink(world, team, lost)
  if (size(lost) /= 1 .or. any(lost /= 1)) error stop "the wrong ranks are lost"
  call ah_team_shrink(team, again)
  call ah_team_free(team)
  call ah_allreduce(again, rank, total, AH_SUM)
  if (total /= 5) error stop "the sum is wrong"
  call ah_finalize(world)
  print '(a)', "passed"
end program

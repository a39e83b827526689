! Rank 1 ends the job in the way that the argument names, while the others wait for it.
program aborts
  use allhands
  implicit none
  type(ah_team) :: world
  character(len=16) :: way
  integer :: rank, stat, short(1), long(2)
  call get_command_argument(1, way)
  call ah_set_error_mode(AH_ERRORS_ABORT)
  call ah_init(world)
  call ah_team_rank(world, rank)
  short = 0
  if (rank == 1) then
    print '(a)', 'last words'
    if (way == 'root') call ah_bcast(world, short, 9, stat=stat)
    if (way == 'lengths') call ah_allreduce(world, short, long, AH_SUM, stat=stat)
    if (way == '42') call ah_abort(42)
  end if
  call ah_barrier(world)
  print '(a)', 'the job went on'
  call ah_finalize(world)
end program

! The same calls through mpif.h, the mpi module or mpi_f08, as -DHEADER, -DMODULE or -DF08 selects.
! Rank 0 prints how many collectives the layer should have handled.
#ifdef F08
#define HANDLE(kind) type(kind)
#define SOURCE(index) statuses(index)%MPI_SOURCE
#else
#define HANDLE(kind) integer
#define SOURCE(index) statuses(MPI_SOURCE, index)
#endif

module binding
#if defined(F08)
  use mpi_f08
  use, intrinsic :: iso_c_binding
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
contains
  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop 'wrong result: ' // what
  end subroutine

  ! Keeps the left operand, which does not commute.
  subroutine keep_left(left, right, count, datatype)
    integer :: count
    HANDLE(MPI_Datatype) :: datatype
#ifdef F08
    type(c_ptr), value :: left, right
    integer, pointer :: from(:), to(:)
    call c_f_pointer(left, from, [count])
    call c_f_pointer(right, to, [count])
    to = from
#else
    integer :: left(count), right(count)
    right = left
#endif
    call check(datatype == MPI_INTEGER, 'the datatype given to an operator')
  end subroutine
end module

program bindings
  use binding
  implicit none
  integer :: me, ranks, error, i, index, done, indices(2), first
  integer, volatile :: total, received
  integer, allocatable :: all(:), mine(:), ones(:), offsets(:)
  double precision :: values(3), located(2)
  logical :: is_first, flag
  HANDLE(MPI_Comm) :: reversed
  HANDLE(MPI_Op) :: op
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Datatype), allocatable :: types(:)
#ifdef F08
  type(MPI_Status) :: statuses(2)
#else
  integer :: statuses(MPI_STATUS_SIZE, 2)
#endif

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -me, reversed, error)

  do i = 1, 4
    total = -1
    call MPI_Iallreduce(me, total, 1, MPI_INTEGER, MPI_SUM, reversed, requests(1), error)
    call MPI_Irecv(received, 1, MPI_INTEGER, MPI_ANY_SOURCE, i, MPI_COMM_WORLD, requests(2), error)
    call MPI_Send(me, 1, MPI_INTEGER, mod(me + 1, ranks), i, MPI_COMM_WORLD, error)
    select case (i)
    case (1)
      call MPI_Waitall(2, requests, statuses, error)
      call check(SOURCE(2) == mod(me + ranks - 1, ranks), 'a status')
    case (2)
      call MPI_Waitany(1, requests, index, MPI_STATUS_IGNORE, error)
      call check(index == 1, 'the index of waitany')
    case (3)
      call MPI_Waitsome(1, requests, done, indices, MPI_STATUSES_IGNORE, error)
      call check(done == 1 .and. indices(1) == 1, 'the indices of waitsome')
    case (4)
      flag = .false.
      do while (.not. flag)
        call MPI_Test(requests(1), flag, MPI_STATUS_IGNORE, error)
      end do
    end select
    call MPI_Wait(requests(2), MPI_STATUS_IGNORE, error)
    call check(total == ranks * (ranks - 1) / 2 .and. requests(1) == MPI_REQUEST_NULL, 'iallreduce')
  end do

  values = [1d0, 2d0, dble(me)]
  call MPI_Allreduce(MPI_IN_PLACE, values, 3, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call check(nint(sum(values)) == 3 * ranks + total, 'allreduce in place')
  located = [dble(abs(me - 1)), dble(me)]
  call MPI_Allreduce(MPI_IN_PLACE, located, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, MPI_COMM_WORLD, error)
  call check(nint(located(2)) == 1, 'minloc')
  is_first = me == 0
  call MPI_Allreduce(is_first, flag, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, error)
  call check(flag, 'logical or')

  call MPI_Op_create(keep_left, .false., op, error)
  call MPI_Allreduce(me, first, 1, MPI_INTEGER, op, reversed, error)
  call check(first == ranks - 1, 'a user operator')
  call MPI_Op_free(op, error)

  ones = [(1, i = 1, ranks)]
  offsets = [(4 * i, i = 0, ranks - 1)]
  mine = [(100 * me + i, i = 0, ranks - 1)]
  types = [(MPI_INTEGER, i = 1, ranks)]
  allocate(all(ranks))
  call MPI_Alltoallw(mine, ones, offsets, types, all, ones, offsets, types, MPI_COMM_WORLD, error)
  call check(.not. any(all /= [(100 * i + me, i = 0, ranks - 1)]), 'alltoallw')
  offsets = offsets / 4
  call MPI_Allgatherv(me, 1, MPI_INTEGER, all, ones, offsets, MPI_INTEGER, reversed, error)
  call check(.not. any(all /= [(ranks - i, i = 1, ranks)]), 'allgatherv')
  first = me
  call MPI_Bcast(first, 1, MPI_INTEGER, 1, MPI_COMM_WORLD, error)
  call check(first == 1 .and. error == MPI_SUCCESS, 'bcast')

  block
    HANDLE(MPI_Comm) :: ring, chain
    integer :: faces(2), halo(2), next(1), previous(1)
    integer(MPI_ADDRESS_KIND) :: starts(2)
    next = mod(me + 1, ranks)
    previous = mod(me + ranks - 1, ranks)
    faces = [10 * me, 10 * me + 1]
    starts = [0, 4]
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring, error)
    call MPI_Neighbor_allgather(me, 1, MPI_INTEGER, halo, 1, MPI_INTEGER, ring, error)
    call check(.not. any(halo /= [previous, next]), 'neighbor_allgather')
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, [previous, me], ones, 2, [me, next], ones, MPI_INFO_NULL, &
                                        .false., chain, error)
    call MPI_Neighbor_alltoallw(faces, ones, starts, types, halo, ones, starts, types, chain, error)
    call check(.not. any(halo /= [10 * previous + 1, 10 * me]), 'neighbor_alltoallw')
  end block

#ifdef F08
  call MPI_Barrier(reversed)
#else
  call MPI_Barrier(reversed, error)
#endif
  call MPI_Comm_free(reversed, error)
  if (me == 0) print '(i0)', 14
  call MPI_Finalize(error)
end program

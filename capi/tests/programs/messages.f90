! Messages from Fortran, on two or more ranks.
module handlers
  use allhands
  use, intrinsic :: iso_c_binding
  implicit none
  integer, parameter :: ASK = 1, ANSWER = 2
contains
  integer(c_int) function double_it(from, data, count, context) bind(c)
    integer(c_int), value :: from
    integer(c_size_t), value :: count
    integer(c_int), intent(in) :: data(count)
    type(c_ptr), value :: context
    call ah_reply(real(2 * sum(data) + from), ANSWER)
    double_it = merge(1, 0, c_associated(context))
  end function

  integer(c_int) function add_up(from, data, count, context) bind(c)
    integer(c_int), value :: from
    integer(c_size_t), value :: count
    real(c_float), intent(in) :: data(count)
    type(c_ptr), value :: context
    integer, pointer :: total
    call c_f_pointer(context, total)
    total = total + nint(sum(data))
    add_up = merge(1, 0, from < 0)
  end function
end module

program messages
  use handlers
  implicit none
  type(ah_team) :: world
  integer :: rank, ranks, next, previous
  call ah_init(world)
  call ah_team_rank(world, rank)
  call ah_team_size(world, ranks)
  next = modulo(rank + 1, ranks)
  previous = modulo(rank - 1, ranks)
  call blocking()
  call sections()
  call requests()
  call sparse()
  call active()
  call mistakes()
  call ah_finalize(world)
  print '(a)', 'passed'

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(len=*), intent(in) :: what
    if (.not. holds) error stop what
  end subroutine

  subroutine blocking()
    type(ah_received) :: what
    character(len=20) :: text
    integer, save :: long(30000), back(30000)
    logical :: has_come
    text = ''
    call ah_send(world, 'hello', next, 3)
    call ah_probe(world, AH_ANY, AH_ANY, what)
    call expect(what%rank == previous .and. what%tag == 3 .and. what%count == 5, 'probe')
    call ah_receive(world, text, previous, 3, what)
    call expect(text == 'hello' .and. what%count == 5, 'text')
    call ah_try_probe(world, previous, 3, what, has_come)
    call expect(.not. has_come, 'try_probe')
    call ah_barrier(world)
    long = rank
    call ah_exchange(world, long, next, back, previous, 4)
    call expect(all(back == previous), 'exchange')
    call ah_exchange(world, long, AH_NO_NEIGHBOR, back, AH_NO_NEIGHBOR, 4, what)
    call expect(what%rank == AH_NO_NEIGHBOR, 'nobody')
  end subroutine

  subroutine sections()
    integer, asynchronous :: field(0:4, 3, 2)
    integer :: i, face(3, 2), turned(6)
    type(ah_request) :: request
    face = reshape([(i, i = 1, 6)], [3, 2])
    field = -1
    field(3, :, :) = face + 10 * rank
    call ah_exchange(world, field(3, :, :), next, field(0, :, :), previous, 5, request=request)
    call ah_wait(request)
    call expect(all(field(0, :, :) == face + 10 * previous) .and. all(field(1, :, :) == -1), 'a face')
    call ah_exchange(world, face, next, turned(6:1:-1), previous, 5)
    call expect(all(turned == [(i, i = 6, 1, -1)]), 'a reversed section')
  end subroutine

  subroutine requests()
    integer, asynchronous :: mine, theirs, never
    type(ah_received), asynchronous :: what
    type(ah_request) :: both(2), unwanted
    integer :: index, seen
    logical :: is_cancelled
    call ah_receive(world, theirs, AH_ANY, 6, what, both(1), ah_options(form=AH_PERSISTENT))
    call ah_send(world, mine, next, 6, both(2), ah_options(form=AH_PERSISTENT))
    mine = 0
    do while (mine < 3)
      mine = mine + 1
      call ah_start(both(1))
      call ah_start(both(2))
      seen = 0
      do
        call ah_wait_any(both, index)
        if (index == 0) exit
        seen = seen + 10**index
      end do
      call expect(seen == 110 .and. theirs == mine .and. what%rank == previous, 'persistent')
    end do
    call ah_request_free(both(1))
    call ah_request_free(both(2))
    call ah_receive(world, never, previous, 7, what, unwanted)
    call ah_cancel(unwanted, is_cancelled)
    call ah_wait(unwanted)
    call expect(is_cancelled .and. what%rank == AH_NO_NEIGHBOR, 'cancel')
  end subroutine

  ! Every rank but the first sends as many elements as its number to the first, which sends nothing.
  subroutine sparse()
    type(ah_arrivals) :: arrivals
    integer, allocatable :: arrived(:), counts(:), senders(:)
    integer :: i, j, stat
    call ah_sparse_exchange(world, spread(rank, 1, rank), pack([rank], rank > 0), pack([0], rank > 0), arrivals)
    call expect(arrivals%parcels == merge(ranks - 1, 0, rank == 0), 'parcels')
    allocate (arrived(arrivals%count), counts(arrivals%parcels), senders(arrivals%parcels))
    if (rank == 0) then
      call ah_take_arrivals(arrivals, arrived(2:), stat=stat)
      call expect(stat == AH_ERR_ARGUMENT .and. index(ah_error_message(), 'have arrived') > 0, 'too little room')
    end if
    call ah_take_arrivals(arrivals, arrived, counts, senders)
    if (rank > 0) return
    call expect(all(senders == [(i, i = 1, ranks - 1)]) .and. all(counts == senders), 'senders')
    call expect(all(arrived == [((i, j = 1, i), i = 1, ranks - 1)]), 'arrivals')
  end subroutine

  subroutine active()
    integer, target, volatile, save :: total = 0
    call ah_set_handler(world, ASK, 0, c_funloc(double_it))
    call ah_set_handler(world, ANSWER, 0.0, c_funloc(add_up), c_loc(total))
    call ah_send_active(world, [1, 2, 3], next, ASK)
    call ah_poll(world)
    call ah_flush_active(world)
    call expect(total == 12 + rank, 'reply')
    call ah_barrier(world)
  end subroutine

  subroutine mistakes()
    type(ah_arrivals) :: arrivals
    integer :: stat, whole
    real :: other
    call ah_exchange(world, rank, next, other, previous, 8, stat=stat)
    call expect(stat == AH_ERR_ARGUMENT .and. index(ah_error_message(), 'differ in type') > 0, 'two types')
    call ah_sparse_exchange(world, [1], [2], [0], arrivals, stat)
    call expect(stat == AH_ERR_ARGUMENT .and. index(ah_error_message(), 'parcel 1 has 2') > 0, 'a long parcel')
    call ah_send(world, 1.0, next, 8)
    call ah_receive(world, whole, previous, 8, stat=stat)
    call expect(stat == AH_ERR_MISMATCH .and. index(ah_error_message(), 'f32') > 0, 'another type')
  end subroutine

end program

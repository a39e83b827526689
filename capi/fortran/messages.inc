! The interfaces of messages.c, which allhands.f90 includes.
subroutine ah_send(team, data, to, tag, request, options, stat) bind(c, name="ah_fortran_send")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), asynchronous, intent(in) :: data
  integer(c_int), intent(in) :: to, tag
  type(ah_request), optional, intent(out) :: request
  type(ah_options), optional, intent(in) :: options
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_receive(team, data, from, tag, received, request, options, stat) bind(c, name="ah_fortran_receive")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), asynchronous :: data
  integer(c_int), intent(in) :: from, tag
  type(ah_received), optional, asynchronous :: received
  type(ah_request), optional, intent(out) :: request
  type(ah_options), optional, intent(in) :: options
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_exchange(team, input, to, output, from, tag, received, request, options, stat) &
    bind(c, name="ah_fortran_exchange")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), asynchronous, intent(in) :: input
  type(*), dimension(..), asynchronous :: output
  integer(c_int), intent(in) :: to, from, tag
  type(ah_received), optional, asynchronous :: received
  type(ah_request), optional, intent(out) :: request
  type(ah_options), optional, intent(in) :: options
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_probe(team, from, tag, next, stat) bind(c, name="ah_fortran_probe")
  import
  type(ah_team), intent(in) :: team
  integer(c_int), intent(in) :: from, tag
  type(ah_received), intent(out) :: next
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_sparse_exchange(team, input, counts, ranks, arrivals, stat) bind(c, name="ah_fortran_sparse_exchange")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), intent(in) :: input
  integer(c_int), dimension(:), contiguous, intent(in) :: counts, ranks
  type(ah_arrivals), intent(out) :: arrivals
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_take_arrivals(arrivals, output, counts, ranks, stat) bind(c, name="ah_fortran_take_arrivals")
  import
  type(ah_arrivals), intent(inout) :: arrivals
  type(*), dimension(..), intent(inout) :: output
  integer(c_int), dimension(:), contiguous, optional, intent(inout) :: counts, ranks
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_set_handler(team, number, mold, handler, context, stat) bind(c, name="ah_fortran_set_handler")
  import
  type(ah_team), intent(in) :: team
  integer(c_int), intent(in) :: number
  type(*), dimension(..), intent(in) :: mold
  type(c_funptr), value :: handler
  type(c_ptr), optional, intent(in) :: context
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_send_active(team, data, to, number, stat) bind(c, name="ah_fortran_send_active")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), intent(in) :: data
  integer(c_int), intent(in) :: to, number
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_reply(data, number, stat) bind(c, name="ah_fortran_reply")
  import
  type(*), dimension(..), intent(in) :: data
  integer(c_int), intent(in) :: number
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_flush_active(team, stat) bind(c, name="ah_fortran_flush_active")
  import
  type(ah_team), intent(in) :: team
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_poll(team, stat) bind(c, name="ah_fortran_poll")
  import
  type(ah_team), intent(in) :: team
  integer(c_int), optional, intent(out) :: stat
end subroutine
integer(c_int) function c_try_probe(team, from, tag, next, has_come) bind(c, name="ah_fortran_try_probe")
  import
  type(ah_team), intent(in) :: team
  integer(c_int), value :: from, tag
  type(ah_received), intent(out) :: next
  integer(c_int), intent(out) :: has_come
end function
integer(c_int) function c_cancel(request, is_cancelled) bind(c, name="ah_fortran_cancel")
  import
  type(ah_request), intent(in) :: request
  integer(c_int), intent(out) :: is_cancelled
end function
integer(c_int) function c_wait_any(requests, count, index) bind(c, name="ah_wait_any")
  import
  type(ah_request), intent(inout) :: requests(*)
  integer(c_size_t), value :: count
  integer(c_size_t), intent(inout) :: index
end function

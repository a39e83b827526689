! The interfaces of windows.c, which allhands.f90 includes. An `offset` or a `count` is an integer of 4 or 8 bytes.
subroutine ah_window_create(team, count, mold, made, stat) bind(c, name="ah_fortran_window_create")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), intent(in) :: count, mold
  type(ah_window), intent(out) :: made
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_window_part(window, rank, start, count, stat) bind(c, name="ah_fortran_window_part")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(c_ptr), optional, intent(out) :: start
  integer(c_int64_t), optional, intent(out) :: count
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_window_free(window, stat) bind(c, name="ah_fortran_window_free")
  import
  type(ah_window), intent(inout) :: window
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_put(window, rank, offset, data, request, stat) bind(c, name="ah_fortran_put")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(*), dimension(..), intent(in) :: offset
  type(*), dimension(..), asynchronous, intent(in) :: data
  type(ah_request), optional, intent(out) :: request
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_put_signal(window, rank, offset, data, request, stat) bind(c, name="ah_fortran_put_signal")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(*), dimension(..), intent(in) :: offset
  type(*), dimension(..), asynchronous, intent(in) :: data
  type(ah_request), optional, intent(out) :: request
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_get(window, rank, offset, data, request, stat) bind(c, name="ah_fortran_get")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(*), dimension(..), intent(in) :: offset
  type(*), dimension(..), asynchronous, intent(inout) :: data
  type(ah_request), optional, intent(out) :: request
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_put_strided(window, rank, offset, strides, data, request, stat) &
    bind(c, name="ah_fortran_put_strided")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(*), dimension(..), intent(in) :: offset
  type(*), dimension(:), intent(in) :: strides
  type(*), dimension(..), asynchronous, intent(in) :: data
  type(ah_request), optional, intent(out) :: request
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_put_signal_strided(window, rank, offset, strides, data, request, stat) &
    bind(c, name="ah_fortran_put_signal_strided")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(*), dimension(..), intent(in) :: offset
  type(*), dimension(:), intent(in) :: strides
  type(*), dimension(..), asynchronous, intent(in) :: data
  type(ah_request), optional, intent(out) :: request
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_get_strided(window, rank, offset, strides, data, request, stat) &
    bind(c, name="ah_fortran_get_strided")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(*), dimension(..), intent(in) :: offset
  type(*), dimension(:), intent(in) :: strides
  type(*), dimension(..), asynchronous, intent(inout) :: data
  type(ah_request), optional, intent(out) :: request
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_wait_any_signal(window, from, stat) bind(c, name="ah_fortran_wait_any_signal")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(out) :: from
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_wait_signal(window, from, stat) bind(c, name="ah_fortran_wait_signal")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: from
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_flush(window, rank, stat) bind(c, name="ah_fortran_flush")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_flush_all(window, stat) bind(c, name="ah_fortran_flush_all")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_fetch_add(window, rank, offset, value, old, stat) bind(c, name="ah_fortran_fetch_add")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(*), dimension(..), intent(in) :: offset
  integer(c_int64_t), intent(in) :: value
  integer(c_int64_t), optional, intent(out) :: old
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_swap(window, rank, offset, value, old, stat) bind(c, name="ah_fortran_swap")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(*), dimension(..), intent(in) :: offset
  integer(c_int64_t), intent(in) :: value
  integer(c_int64_t), optional, intent(out) :: old
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_compare_swap(window, rank, offset, expected, value, old, stat) bind(c, name="ah_fortran_compare_swap")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(in) :: rank
  type(*), dimension(..), intent(in) :: offset
  integer(c_int64_t), intent(in) :: expected, value
  integer(c_int64_t), optional, intent(out) :: old
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_buffer_allocate(team, count, mold, start, made, stat) bind(c, name="ah_fortran_buffer_allocate")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), intent(in) :: count, mold
  type(c_ptr), intent(out) :: start
  type(ah_buffer), intent(out) :: made
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_buffer_register(team, data, made, stat) bind(c, name="ah_fortran_buffer_register")
  import
  type(ah_team), intent(in) :: team
  type(*), dimension(..), target, intent(inout) :: data
  type(ah_buffer), intent(out) :: made
  integer(c_int), optional, intent(out) :: stat
end subroutine
subroutine ah_buffer_free(buffer, stat) bind(c, name="ah_fortran_buffer_free")
  import
  type(ah_buffer), intent(inout) :: buffer
  integer(c_int), optional, intent(out) :: stat
end subroutine
integer(c_int) function c_test_signal(window, from, has_come) bind(c, name="ah_fortran_test_signal")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), value :: from
  integer(c_int), intent(out) :: has_come
end function
integer(c_int) function c_test_any_signal(window, from, has_come) bind(c, name="ah_fortran_test_any_signal")
  import
  type(ah_window), intent(in) :: window
  integer(c_int), intent(out) :: from, has_come
end function

! The calls on messages whose answers are logicals or positions, which allhands.f90 includes among its procedures.
subroutine ah_try_probe(team, from, tag, next, has_come, stat)
  type(ah_team), intent(in) :: team
  integer(c_int), intent(in) :: from, tag
  type(ah_received), intent(out) :: next
  logical, intent(out) :: has_come
  integer(c_int), optional, intent(out) :: stat
  integer(c_int) :: flag
  call report(c_try_probe(team, from, tag, next, flag), stat)
  has_come = flag /= 0
end subroutine

subroutine ah_cancel(request, is_cancelled, stat)
  type(ah_request), intent(in) :: request
  logical, optional, intent(out) :: is_cancelled
  integer(c_int), optional, intent(out) :: stat
  integer(c_int) :: flag
  call report(c_cancel(request, flag), stat)
  if (present(is_cancelled)) is_cancelled = flag /= 0
end subroutine

! `index` counts from 1, and is 0 once no request is left.
subroutine ah_wait_any(requests, index, stat)
  type(ah_request), intent(inout) :: requests(:)
  integer(c_int), intent(out) :: index
  integer(c_int), optional, intent(out) :: stat
  integer(c_size_t) :: count, found
  count = size(requests, kind=c_size_t)
  found = count
  call report(c_wait_any(requests, count, found), stat)
  index = merge(int(found) + 1, 0, found < count)
end subroutine

! allhands for Fortran 2018: the C interface, generic in type and rank. allhands.h says what each call does.
! SPDX-License-Identifier: MIT OR Apache-2.0
!
! Every subroutine ends with an optional `stat`, which gets AH_OK or an AH_ERR_ code. Without it, a failure prints its
! message and ends the program. Calls that take arrays go straight to the C files beside this one, which can read
! array descriptors.
module allhands
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit, output_unit
  implicit none
  private

  integer, parameter, public :: AH_OK = 0, AH_ERR_ARGUMENT = 1, AH_ERR_SETTING = 2, AH_ERR_UNAVAILABLE = 3, &
    AH_ERR_SYSTEM = 4, AH_ERR_MISMATCH = 5, AH_ERR_LOST = 6, AH_ERR_TIMEOUT = 7, AH_ERR_OPERATOR = 8, &
    AH_ERR_INTERNAL = 9, AH_ERR_DEADLOCK = 10
  integer, parameter, public :: AH_ERRORS_RETURN = 0, AH_ERRORS_ABORT = 1
  integer, parameter, public :: AH_THREADS_SINGLE = 0, AH_THREADS_MULTIPLE = 1, AH_THREADS_PROGRESS = 2
  integer, parameter, public :: AH_NO_COLOUR = -1, AH_LEVEL_NODE = 1, AH_LEVEL_PACKAGE = 2, AH_LEVEL_CACHE = 3
  integer, parameter, public :: AH_BLOCKING = 0, AH_NONBLOCKING = 1, AH_PERSISTENT = 2
  integer, parameter, public :: AH_MODE_MINE = 0, AH_MODE_NONE = 1, AH_MODE_ALL = 2
  integer, parameter, public :: AH_ORDER_FIXED = 0, AH_ORDER_ANY = 1
  integer, parameter, public :: AH_ROOT_HERE = -101, AH_ROOT_BYSTANDER = -102
  integer, parameter, public :: AH_NO_NEIGHBOR = -2, AH_ANY = -103
  integer(c_int), bind(c, name="ah_fortran_in_place"), public :: AH_IN_PLACE

  type, bind(c), public :: ah_team
    type(c_ptr) :: handle = c_null_ptr
  end type
  type, bind(c), public :: ah_request
    type(c_ptr) :: handle = c_null_ptr
  end type
  type, bind(c), public :: ah_window
    type(c_ptr) :: handle = c_null_ptr
    integer(c_int64_t) :: datatype = 0
    integer(c_size_t) :: element_bytes = 0
  end type
  type, bind(c), public :: ah_buffer
    type(c_ptr) :: handle = c_null_ptr
  end type
  type, bind(c), public :: ah_op
    integer(c_int64_t) :: handle = 0
  end type
  type, bind(c), public :: ah_received
    integer(c_int) :: rank = AH_NO_NEIGHBOR, tag = 0
    integer(c_size_t) :: count = 0
  end type
  ! What a sparse exchange has brought, until ah_take_arrivals: so many elements, in so many parcels.
  type, bind(c), public :: ah_arrivals
    integer(c_int64_t) :: count = 0
    integer(c_int) :: parcels = 0
    integer(c_int64_t) :: datatype = 0
    type(c_ptr) :: list = c_null_ptr
  end type
  ! A call that is given a request does not block, so the form needs setting only for AH_PERSISTENT.
  type, bind(c), public :: ah_options
    integer(c_int) :: form = AH_BLOCKING, entry_mode = AH_MODE_MINE, exit_mode = AH_MODE_MINE, order = AH_ORDER_FIXED
  end type

  type(ah_op), parameter, public :: AH_SUM = ah_op(201), AH_PRODUCT = ah_op(202), AH_MIN = ah_op(203), &
    AH_MAX = ah_op(204), AH_BITAND = ah_op(205), AH_BITOR = ah_op(206), AH_BITXOR = ah_op(207), AH_AND = ah_op(208), &
    AH_OR = ah_op(209), AH_XOR = ah_op(210), AH_MINLOC = ah_op(211), AH_MAXLOC = ah_op(212)

  public :: ah_error_message, ah_error_peer, ah_version, ah_is_null, ah_init, ah_init_with, ah_finalize
  public :: ah_set_error_mode, ah_abort
  public :: ah_team_rank, ah_team_size, ah_team_remote_size, ah_team_set_name, ah_team_duplicate, ah_team_split
  public :: ah_team_split_by, ah_team_subset, ah_team_inter, ah_team_free, ah_op_create, ah_op_free
  public :: ah_agree, ah_team_shrink
  public :: ah_wait, ah_test, ah_start, ah_request_free
  public :: ah_barrier, ah_bcast, ah_reduce, ah_allreduce, ah_gather, ah_gatherv, ah_scatter, ah_scatterv
  public :: ah_allgather, ah_allgatherv, ah_alltoall, ah_alltoallv, ah_reduce_scatter_block, ah_reduce_scatter
  public :: ah_scan, ah_exscan, ah_exact_sum, ah_exact_dot
  public :: ah_send, ah_receive, ah_exchange, ah_probe, ah_try_probe, ah_cancel, ah_wait_any, ah_sparse_exchange
  public :: ah_take_arrivals, ah_set_handler, ah_send_active, ah_reply, ah_flush_active, ah_poll
  public :: ah_window_create, ah_window_part, ah_window_free, ah_put, ah_put_signal, ah_get, ah_wait_signal
  public :: ah_test_signal, ah_flush, ah_flush_all, ah_fetch_add, ah_swap, ah_compare_swap
  public :: ah_put_strided, ah_put_signal_strided, ah_get_strided, ah_wait_any_signal, ah_test_any_signal
  public :: ah_team_grid, ah_team_graph, ah_team_neighbors, ah_team_coordinates
  public :: ah_neighbor_allgather, ah_neighbor_allgatherv, ah_neighbor_alltoall, ah_neighbor_alltoallv
  public :: ah_buffer_allocate, ah_buffer_register, ah_buffer_free

  abstract interface
    subroutine question(team, answer, stat) bind(c)
      import
      type(ah_team), intent(in) :: team
      integer(c_int), intent(out) :: answer
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ending(team, stat) bind(c)
      import
      type(ah_team), intent(inout) :: team
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine on_request(request, stat) bind(c)
      import
      type(ah_request), intent(inout) :: request
      integer(c_int), optional, intent(out) :: stat
    end subroutine
  end interface

  procedure(question), bind(c, name="ah_fortran_team_rank") :: ah_team_rank
  procedure(question), bind(c, name="ah_fortran_team_size") :: ah_team_size
  procedure(question), bind(c, name="ah_fortran_team_remote_size") :: ah_team_remote_size
  procedure(ending), bind(c, name="ah_fortran_finalize") :: ah_finalize
  procedure(ending), bind(c, name="ah_fortran_team_free") :: ah_team_free
  procedure(on_request), bind(c, name="ah_fortran_wait") :: ah_wait
  procedure(on_request), bind(c, name="ah_fortran_start") :: ah_start
  procedure(on_request), bind(c, name="ah_fortran_request_free") :: ah_request_free

  interface
    include 'collectives.inc'
    include 'neighbourhood.inc'
    include 'messages.inc'
    include 'windows.inc'
    subroutine ah_team_duplicate(team, made, stat) bind(c, name="ah_fortran_team_duplicate")
      import
      type(ah_team), intent(in) :: team
      type(ah_team), intent(out) :: made
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ah_team_split(team, colour, key, made, stat) bind(c, name="ah_fortran_team_split")
      import
      type(ah_team), intent(in) :: team
      integer(c_int), intent(in) :: colour, key
      type(ah_team), intent(out) :: made
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ah_team_split_by(team, level, made, stat) bind(c, name="ah_fortran_team_split_by")
      import
      type(ah_team), intent(in) :: team
      integer(c_int), intent(in) :: level
      type(ah_team), intent(out) :: made
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ah_team_subset(team, ranks, made, stat) bind(c, name="ah_fortran_team_subset")
      import
      type(ah_team), intent(in) :: team
      integer(c_int), dimension(:), contiguous, intent(in) :: ranks
      type(ah_team), intent(out) :: made
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ah_team_inter(team, first, second, made, stat) bind(c, name="ah_fortran_team_inter")
      import
      type(ah_team), intent(in) :: team
      integer(c_int), dimension(:), contiguous, intent(in) :: first, second
      type(ah_team), intent(out) :: made
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ah_team_set_name(team, name, stat) bind(c, name="ah_fortran_team_set_name")
      import
      type(ah_team), intent(in) :: team
      character(kind=c_char, len=*), intent(in) :: name
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ah_init(world, threads, stat) bind(c, name="ah_fortran_init")
      import
      type(ah_team), intent(out) :: world
      integer(c_int), optional, intent(in) :: threads
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ah_init_with(world, rank, ranks, allgather, context, threads, stat) bind(c, name="ah_fortran_init_with")
      import
      type(ah_team), intent(out) :: world
      integer(c_int), intent(in) :: rank, ranks
      type(c_funptr), value :: allgather
      type(c_ptr), optional, intent(in) :: context
      integer(c_int), optional, intent(in) :: threads
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ah_op_free(op, stat) bind(c, name="ah_fortran_op_free")
      import
      type(ah_op), intent(inout) :: op
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine ah_set_error_mode(mode, stat) bind(c, name="ah_fortran_set_error_mode")
      import
      integer(c_int), intent(in) :: mode
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    integer(c_int) function ah_error_peer() bind(c, name="ah_fortran_error_peer")
      import
    end function
  end interface

  interface ah_is_null
    module procedure is_null_team, is_null_request
  end interface

  interface
    subroutine report(status, stat) bind(c, name="ah_fortran_report")
      import
      integer(c_int), value :: status
      integer(c_int), optional, intent(out) :: stat
    end subroutine
    subroutine c_abort(status) bind(c, name="ah_abort")
      import
      integer(c_int), value :: status
    end subroutine
    type(c_ptr) function c_error_message() bind(c, name="ah_fortran_error_message")
      import
    end function
    type(c_ptr) function c_version() bind(c, name="ah_version")
      import
    end function
    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
    integer(c_int) function c_agree(team, succeeded, everywhere) bind(c, name="ah_fortran_agree")
      import
      type(ah_team), intent(in) :: team
      integer(c_int), value :: succeeded
      integer(c_int), intent(out) :: everywhere
    end function
    integer(c_int) function c_team_shrink(team, made, lost, count) bind(c, name="ah_fortran_team_shrink")
      import
      type(ah_team), intent(in) :: team
      type(ah_team), intent(out) :: made
      integer(c_int), intent(out) :: lost(*), count
    end function
    integer(c_int) function c_test(request, is_over) bind(c, name="ah_fortran_test")
      import
      type(ah_request), intent(inout) :: request
      integer(c_int), intent(out) :: is_over
    end function
    integer(c_int) function c_op_create(combine, context, bytes, commutes, made) bind(c, name="ah_fortran_op_create")
      import
      type(c_funptr), value :: combine
      type(c_ptr), optional, intent(in) :: context
      integer(c_int), value :: bytes, commutes
      type(ah_op), intent(out) :: made
    end function
  end interface

contains

  function ah_error_message() result(message)
    character(len=:), allocatable :: message
    call copy_text(c_error_message(), message)
  end function

  subroutine ah_abort(status) bind(c, name="ah_fortran_abort")
    integer(c_int), intent(in) :: status
    integer :: ignored
    flush (output_unit, iostat=ignored)
    flush (error_unit, iostat=ignored)
    call c_abort(status)
  end subroutine

  function ah_version() result(version)
    character(len=:), allocatable :: version
    call copy_text(c_version(), version)
  end function

  subroutine copy_text(address, text)
    type(c_ptr), intent(in) :: address
    character(len=:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: characters(:)
    call c_f_pointer(address, characters, [strlen(address)])
    allocate (character(len=size(characters)) :: text)
    text = transfer(characters, text)
  end subroutine

  logical function is_null_team(team)
    type(ah_team), intent(in) :: team
    is_null_team = .not. c_associated(team%handle)
  end function

  logical function is_null_request(request)
    type(ah_request), intent(in) :: request
    is_null_request = .not. c_associated(request%handle)
  end function

  subroutine ah_agree(team, succeeded, everywhere, stat)
    type(ah_team), intent(in) :: team
    logical, intent(in) :: succeeded
    logical, intent(out) :: everywhere
    integer(c_int), optional, intent(out) :: stat
    integer(c_int) :: flag
    call report(c_agree(team, merge(1, 0, succeeded), flag), stat)
    everywhere = flag /= 0
  end subroutine

  subroutine ah_team_shrink(team, made, lost, stat)
    type(ah_team), intent(in) :: team
    type(ah_team), intent(out) :: made
    integer(c_int), allocatable, optional, intent(out) :: lost(:)
    integer(c_int), optional, intent(out) :: stat
    integer(c_int), allocatable :: room(:)
    integer(c_int) :: own, others, count, ignored
    ! A bad handle fails the shrink as well.
    call ah_team_size(team, own, ignored)
    call ah_team_remote_size(team, others, ignored)
    allocate (room(merge(own + others, 0, ignored == AH_OK)))
    call report(c_team_shrink(team, made, room, count), stat)
    if (present(lost)) lost = room(:count)
  end subroutine

  subroutine ah_test(request, is_over, stat)
    type(ah_request), intent(inout) :: request
    logical, intent(out) :: is_over
    integer(c_int), optional, intent(out) :: stat
    integer(c_int) :: flag
    call report(c_test(request, flag), stat)
    is_over = flag /= 0
  end subroutine

  subroutine ah_test_signal(window, from, has_come, stat)
    type(ah_window), intent(in) :: window
    integer(c_int), intent(in) :: from
    logical, intent(out) :: has_come
    integer(c_int), optional, intent(out) :: stat
    integer(c_int) :: flag
    call report(c_test_signal(window, from, flag), stat)
    has_come = flag /= 0
  end subroutine

  subroutine ah_test_any_signal(window, from, has_come, stat)
    type(ah_window), intent(in) :: window
    integer(c_int), intent(out) :: from
    logical, intent(out) :: has_come
    integer(c_int), optional, intent(out) :: stat
    integer(c_int) :: flag
    call report(c_test_any_signal(window, from, flag), stat)
    has_come = flag /= 0
  end subroutine

  include 'grids.inc'
  include 'polling.inc'

  ! `combine` is c_funloc of a bind(c) function as allhands.h describes, on elements like `mold`.
  subroutine ah_op_create(combine, mold, commutes, made, context, stat)
    type(c_funptr), value :: combine
    class(*), intent(in) :: mold
    logical, intent(in) :: commutes
    type(ah_op), intent(out) :: made
    type(c_ptr), optional, intent(in) :: context
    integer(c_int), optional, intent(out) :: stat
    call report(c_op_create(combine, context, storage_size(mold) / 8, merge(1, 0, commutes), made), stat)
  end subroutine

end module

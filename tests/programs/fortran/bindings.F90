! Each MPI binding, chosen with -DHEADER, -DMODULE or -DF08. With no argument it is correct. With
! one, the lines that share a mark race, and the marked broadcast does not match.
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

module exchange
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
  integer :: rank, peer, error
  logical :: is_buggy
contains
  subroutine check(is_right)
    logical :: is_right
    if (.not. is_right) print *, 'DIFFERS'
  end subroutine

  subroutine read_a_halo()
    double precision, asynchronous, save :: ghost(8)
    double precision :: edge(8), early
    HANDLE(MPI_Request) :: request
    edge = rank + 1
    call MPI_Irecv(ghost, 8, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, request, error)  !@halo
    call MPI_Send(edge, 8, MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, error)
    if (.not. is_buggy) call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    early = ghost(3)  !@halo
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call check(is_buggy .or. early == peer + 1)
  end subroutine

  ! Sends this small are over at once, and get the same handle.
  subroutine wait_for_the_wrong_send()
    integer, asynchronous, save :: first(1), second(1), got(2)
    HANDLE(MPI_Request) :: sends(2), receives(2)
    call MPI_Irecv(got(1:1), 1, MPI_INTEGER, peer, 1, MPI_COMM_WORLD, receives(1), error)
    call MPI_Irecv(got(2:2), 1, MPI_INTEGER, peer, 2, MPI_COMM_WORLD, receives(2), error)
    call MPI_Isend(first, 1, MPI_INTEGER, peer, 1, MPI_COMM_WORLD, sends(1), error)
    call MPI_Isend(second, 1, MPI_INTEGER, peer, 2, MPI_COMM_WORLD, sends(2), error)  !@send
    call MPI_Wait(sends(1), MPI_STATUS_IGNORE, error)
    first(1) = 5
    if (is_buggy) second(1) = 5  !@send
    call MPI_Waitall(2, sends, MPI_STATUSES_IGNORE, error)
    call MPI_Waitall(2, receives, MPI_STATUSES_IGNORE, error)
  end subroutine

  subroutine print_a_section()
    integer, asynchronous, save :: grid(4, 4), mine(1)
    character(80) :: text
    HANDLE(MPI_Request) :: request
    call MPI_Iallreduce(mine, grid(2:2, 3), 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, error)  !@print
    write (text, *) grid(1, :), grid(3, 3)
    if (is_buggy) write (text, *) grid(2, :)  !@print
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  end subroutine

  subroutine put_to_a_window()
    integer, asynchronous, save :: exposed(4), one(1) = 1
    integer(MPI_ADDRESS_KIND) :: bytes = 16, offset = 1
    HANDLE(MPI_Win) :: window
    call MPI_Win_create(exposed, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
    call MPI_Win_fence(0, window, error)
    call MPI_Put(one, 1, MPI_INTEGER, peer, offset, 1, MPI_INTEGER, window, error)  !@put
    exposed(merge(2, 3, is_buggy)) = 7  !@put
    call MPI_Win_fence(0, window, error)
    call MPI_Win_free(window, error)
  end subroutine

  subroutine reduce_in_place()
    integer :: total(1)
    real :: number(1)
    HANDLE(MPI_Comm) :: copy
    total = rank + 1
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, copy, error)
    call check(total(1) == 3 .and. MPI_Wtick() > 0)
    number = 0
    call MPI_Bcast(number, 1, merge(MPI_INTEGER, MPI_REAL, is_buggy .and. rank == 1), 0, copy, error)  !@type
    call MPI_Comm_free(copy, error)
  end subroutine
end module

program bindings
  use exchange
  is_buggy = command_argument_count() > 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  peer = 1 - rank
  call read_a_halo()
  call wait_for_the_wrong_send()
  call print_a_section()
  call put_to_a_window()
  call reduce_in_place()
  call MPI_Finalize(error)
  print *, 'PASS'
end program

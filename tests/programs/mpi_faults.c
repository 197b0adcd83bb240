// One fault of an MPI program in each function, which the first argument picks.
//
// A mark such as `//@deadlock` gives the kind of a finding that must name its line, and the marks of
// one kind in a function are one finding. A function with no mark must be clean. A function that
// is not static is a part of the one above it.
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, other, ints[8], more[8];
static MPI_Request requests[2];
static MPI_Win window;

static void open_window(void) { MPI_Win_create(more, sizeof more, sizeof(int), MPI_INFO_NULL, WORLD, &window); }

static void waits_for_sends_first(void) {
  MPI_Isend(ints, 1, MPI_INT, other, 0, WORLD, requests);
  MPI_Wait(requests, IGNORE);  //@deadlock
  MPI_Recv(more, 1, MPI_INT, other, 0, WORLD, IGNORE);
}

static void broadcast_crosses_a_message(void) {
  if (rank == 0) {
    MPI_Bcast(ints, 1, MPI_INT, 0, WORLD);  //@deadlock
    MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);
  } else {
    MPI_Recv(more, 1, MPI_INT, 0, 0, WORLD, IGNORE);  //@deadlock
    MPI_Bcast(ints, 1, MPI_INT, 0, WORLD);
  }
}

static void hangs_in_receives(void) {
  MPI_Recv(more, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);  //@deadlock
}

static void hangs_in_an_epoch(void) {
  MPI_Group everyone, peer;
  MPI_Comm_group(WORLD, &everyone);
  MPI_Group_incl(everyone, 1, &other, &peer);
  open_window();
  MPI_Win_post(peer, 0, window);
  MPI_Win_wait(window);  //@deadlock
}

static void is_slow(void) {
  if (rank == 0) usleep(1500000);
  MPI_Sendrecv(ints, 1, MPI_INT, other, 0, more, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
}

static void* send_late(void* unused) {
  usleep(1500000);
  MPI_Send(ints, 1, MPI_INT, other, 0, WORLD);
  return unused;
}

static void has_a_slow_thread(void) {
  pthread_t sender;
  pthread_create(&sender, NULL, send_late, NULL);
  MPI_Recv(more, 1, MPI_INT, other, 0, WORLD, IGNORE);
  pthread_join(sender, NULL);
}

static void probes_and_cancels(void) {
  MPI_Message message;
  MPI_Datatype pair;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  MPI_Irecv(more, 1, MPI_INT, other, 0, WORLD, requests);
  MPI_Cancel(requests);
  MPI_Wait(requests, IGNORE);
  MPI_Barrier(WORLD);
  MPI_Isend(ints, 2, pair, other, 0, WORLD, requests);
  MPI_Probe(other, MPI_ANY_TAG, WORLD, IGNORE);
  MPI_Mprobe(MPI_ANY_SOURCE, 0, WORLD, &message, IGNORE);
  MPI_Mrecv(more, 5, MPI_INT, &message, IGNORE);
  MPI_Wait(requests, IGNORE);
  MPI_Type_free(&pair);
}

static void keeps_its_handler(void) {
  MPI_Errhandler handler;
  MPI_Comm_get_errhandler(WORLD, &handler);
  if (handler != MPI_ERRORS_ARE_FATAL) abort();
  MPI_Errhandler_free(&handler);
}

static void truncates(void) {
  if (rank == 0) MPI_Send(ints, 4, MPI_INT, 1, 0, WORLD);  //@message-mismatch
  if (rank == 1) MPI_Recv(more, 3, MPI_INT, 0, 0, WORLD, IGNORE);  //@message-mismatch
}

static void never_receives(void) {
  if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);  //@message-mismatch
}

static void receives_from_no_rank(void) {
  if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);  //@message-mismatch
  MPI_Recv(more, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);  //@message-mismatch
}

static void expects_another_tag(void) {
  MPI_Irecv(more, 1, MPI_INT, other, 1, WORLD, requests);  //@deadlock
  MPI_Isend(ints, 1, MPI_INT, other, 2, WORLD, requests + 1);  //@deadlock
  MPI_Wait(requests, IGNORE);  //@deadlock
}

static void takes_either_message(void) {
  if (rank == 1) {
    MPI_Send(ints, 2, MPI_INT, 0, 0, WORLD);
    return;
  }
  MPI_Isend(ints, 2, MPI_INT, 0, 0, WORLD, requests);
  for (int i = 0; i < 2; i++) MPI_Recv(more, 2, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);  //@message-mismatch
  MPI_Wait(requests, IGNORE);
}

static void orders_its_senders(void) {
  if (rank == 1) {
    MPI_Send(ints, 2, MPI_INT, 0, 0, WORLD);
    return;
  }
  MPI_Recv(more, 2, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
  MPI_Sendrecv(ints, 4, MPI_INT, 0, 0, more, 4, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
}

static void gathers_too_little(void) {
  int counts[2] = {1, 2}, offsets[2] = {0, 2};
  MPI_Gatherv(ints, 1, MPI_INT, more, counts, offsets, MPI_INT, 0, WORLD);  //@collective-mismatch
}

static void names_no_rank(void) {
  MPI_Send(ints, 1, MPI_INT, 2, 0, WORLD);  //@api-error
}

static void forgets_to_commit(void) {
  MPI_Datatype pair;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Bcast(ints, 1, pair, 0, WORLD);  //@api-error
}

static void overruns_a_variable(void) {
  if (rank == 0) MPI_Send(ints, 8, MPI_INT, 1, 0, WORLD);
  if (rank == 1) MPI_Recv(more, 9, MPI_INT, 0, 0, WORLD, IGNORE);  //@out-of-bounds
}

static void mistakes_a_type(void) {
  MPI_Bcast(ints, 2, MPI_FLOAT, 0, WORLD);  //@message-mismatch
}

static void mistakes_a_sign(void) {
  struct {
    int count;
    unsigned masks[2];
  } message = {0};
  MPI_Bcast(message.masks, 2, MPI_UNSIGNED, 0, WORLD);
  MPI_Bcast(&message, 2, MPI_INT, 0, WORLD);  //@message-mismatch
}

static void chooses_a_short_variable(void) {
  int few[2], many[4], *chosen = many;
  if (rank == 1) chosen = few;
  if (rank == 0) MPI_Send(ints, 2, MPI_INT, 1, 0, WORLD);
  MPI_Recv(chosen, 4, MPI_INT, rank ? 0 : MPI_PROC_NULL, 0, WORLD, IGNORE);  //@out-of-bounds
}

static void sends_no_value(void) {
  int unset, carried;
  MPI_Bcast(&unset, 1, MPI_INT, 0, WORLD);  //@api-error
  for (int i = 0; i < 2; i++) {
    if (i > 0) MPI_Bcast(&carried, 1, MPI_INT, 0, WORLD);
    carried = i;
  }
}

static void frees_a_receive(void) {
  MPI_Irecv(more, 1, MPI_INT, other, 0, WORLD, requests);  //@api-error
  MPI_Request_free(requests);  //@api-error
  MPI_Ssend(ints, 1, MPI_INT, other, 0, WORLD);
  MPI_Barrier(WORLD);
}

static void outlives_its_memory(void) {
  void open_window_on_the_stack(void);
  open_window_on_the_stack();
  MPI_Win_free(&window);
}

void open_window_on_the_stack(void) {
  int local[4];
  MPI_Win_create(local, sizeof local, 1, MPI_INFO_NULL, WORLD, &window);  //@api-error
}

static int turn;
static MPI_Comm spare;

static void* take_first_turn(void* step) {
  ((void (*)(int))step)(0);
  __atomic_store_n(&turn, 1, __ATOMIC_RELAXED);
  return NULL;
}

// Two threads take `step` one after the other, though only timing says so unless `is_ordered`.
static void in_turns(void (*step)(int), int is_ordered) {
  pthread_t first;
  pthread_create(&first, NULL, take_first_turn, step);
  if (is_ordered) pthread_join(first, NULL);
  while (!__atomic_load_n(&turn, __ATOMIC_RELAXED)) usleep(1000);
  step(1);
  if (!is_ordered) pthread_join(first, NULL);
}

#define IN_TURNS(step, is_ordered) \
  void step(int);                  \
  in_turns(step, is_ordered)

static void orders_its_threads(void) {
  MPI_Comm_dup(WORLD, &spare);
  IN_TURNS(meet_and_free, 1);
}

void meet_and_free(int is_second) {
  MPI_Barrier(spare);
  if (is_second) MPI_Comm_free(&spare);
}

static void threads_share_a_communicator(void) {
  IN_TURNS(meet, 0);
}

void meet(int is_second) {
  MPI_Barrier(WORLD);  //@thread-safety
}

static void serialised_threads_do_not_take_turns(void) {
  IN_TURNS(look, 0);
}

void look(int is_second) {
  int has_come;
  MPI_Iprobe(other, 0, WORLD, &has_come, IGNORE);  //@thread-safety
}

static void thread_frees_too_early(void) {
  MPI_Comm_dup(WORLD, &spare);
  IN_TURNS(use_or_free, 0);
}

void use_or_free(int is_second) {
  if (!is_second) MPI_Barrier(spare);  //@thread-safety
  if (is_second) MPI_Comm_free(&spare);  //@thread-safety
}

static void threads_probe_alike(void) {
  for (int i = 0; i < 2; i++) MPI_Isend(ints, 1, MPI_INT, other, 0, WORLD, requests + i);
  IN_TURNS(probe_and_receive, 0);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

void probe_and_receive(int is_second) {
  MPI_Probe(other, 0, WORLD, IGNORE);
  MPI_Recv(more + is_second, 1, MPI_INT, other, 0, WORLD, IGNORE);  //@thread-safety
}

// Either thread's receive may get either message, and is made to fit it.
static void threads_fit_their_messages(void) {
  void* send_and_fit(void*);
  pthread_t second;
  pthread_create(&second, NULL, send_and_fit, more);
  send_and_fit(NULL);
  pthread_join(second, NULL);
}

void* send_and_fit(void* is_second) {
  int count, received[2];
  MPI_Request request;
  MPI_Message message;
  MPI_Status status;
  MPI_Isend(ints, is_second ? 2 : 1, MPI_INT, other, 0, WORLD, &request);
  MPI_Mprobe(other, 0, WORLD, &message, &status);
  MPI_Get_count(&status, MPI_INT, &count);
  MPI_Mrecv(received, count, MPI_INT, &message, IGNORE);
  MPI_Wait(&request, IGNORE);
  return NULL;
}

static void threads_share_a_request(void) {
  IN_TURNS(send_nowhere, 0);
}

void send_nowhere(int is_second) {
  MPI_Isend(ints, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, requests);  //@data-race
  MPI_Wait(requests, IGNORE);
}

static void changes_a_broadcast(void) {
  MPI_Ibcast(ints, 2, MPI_INT, 0, WORLD, requests);  //@data-race
  ints[1] = 1;  //@data-race
  MPI_Wait(requests, IGNORE);
}

static void leaks_a_communicator(void) {
  MPI_Comm copy;
  MPI_Comm_dup(WORLD, &copy);  //@leak
}

static void puts_with_no_epoch(void) {
  open_window();
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  MPI_Put(ints, 1, MPI_INT, other, 0, 1, MPI_INT, window);  //@api-error
  MPI_Win_free(&window);
}

static void gets_past_the_window(void) {
  MPI_Win_create(more, sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Get(ints, 1, MPI_INT, other, 1, 1, MPI_INT, window);  //@out-of-bounds
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

static void mixes_operators(void) {
  open_window();
  MPI_Win_fence(0, window);
  MPI_Accumulate(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, window);  //@api-error
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

static void shares_memory(void) {
  int *mine, *theirs, unit;
  MPI_Aint size;
  MPI_Win_allocate_shared(16, 4, MPI_INFO_NULL, WORLD, &mine, &window);
  MPI_Win_shared_query(window, other, &size, &unit, &theirs);
  mine[0] = rank;
  MPI_Barrier(WORLD);
  ints[0] = theirs[0];
  mine[1] = rank;  //@data-race
  ints[1] = theirs[1];  //@data-race
  MPI_Win_free(&window);
}

static void syncs_a_file_alone(void) {
  MPI_File file;
  MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  if (rank == 0) MPI_File_sync(file);  //@collective-mismatch
  MPI_File_close(&file);  //@collective-mismatch
}

#if MPI_VERSION >= 4
static void changes_a_ready_partition(void) {
  int has_arrived = 0;
  if (rank == 0) MPI_Psend_init(ints, 2, 4, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, requests);
  if (rank == 1) MPI_Precv_init(ints, 2, 4, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, requests);
  MPI_Start(requests);
  if (rank == 0) {
    MPI_Pready(0, requests[0]);  //@data-race
    ints[4] = 1;
    ints[0] = 1;  //@data-race
    MPI_Pready(1, requests[0]);
  } else {
    while (!has_arrived) MPI_Parrived(requests[0], 1, &has_arrived);
    more[0] = ints[4];
  }
  MPI_Wait(requests, IGNORE);
  MPI_Request_free(requests);
}

static void sends_first_in_a_session(void) {
  MPI_Session session;
  MPI_Group everyone;
  MPI_Comm ranks;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone);
  MPI_Comm_create_from_group(everyone, "tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, &ranks);
  MPI_Comm_rank(ranks, &rank);
  MPI_Send(ints, 1, MPI_INT, 1 - rank, 0, ranks);  //@deadlock
  MPI_Recv(more, 1, MPI_INT, 1 - rank, 0, ranks, IGNORE);
  MPI_Group_free(&everyone);
  MPI_Comm_free(&ranks);
  MPI_Session_finalize(&session);
}
#endif

#define OFFER(function) \
  if (!strcmp(argv[1], #function)) function()

int main(int argc, char** argv) {
  int level = strstr(argv[1], "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  if (strstr(argv[1], "serialised")) level = MPI_THREAD_SERIALIZED;
#if MPI_VERSION >= 4
  OFFER(sends_first_in_a_session), exit(0);
#endif
  MPI_Init_thread(&argc, &argv, level, &level);
  MPI_Comm_rank(WORLD, &rank);
  other = 1 - rank;
  OFFER(waits_for_sends_first);
  OFFER(broadcast_crosses_a_message);
  OFFER(hangs_in_receives);
  OFFER(hangs_in_an_epoch);
  OFFER(is_slow);
  OFFER(has_a_slow_thread);
  OFFER(probes_and_cancels);
  OFFER(keeps_its_handler);
  OFFER(truncates);
  OFFER(never_receives);
  OFFER(receives_from_no_rank);
  OFFER(expects_another_tag);
  OFFER(takes_either_message);
  OFFER(orders_its_senders);
  OFFER(gathers_too_little);
  OFFER(names_no_rank);
  OFFER(forgets_to_commit);
  OFFER(overruns_a_variable);
  OFFER(mistakes_a_type);
  OFFER(mistakes_a_sign);
  OFFER(chooses_a_short_variable);
  OFFER(sends_no_value);
  OFFER(frees_a_receive);
  OFFER(outlives_its_memory);
  OFFER(orders_its_threads);
  OFFER(threads_share_a_communicator);
  OFFER(serialised_threads_do_not_take_turns);
  OFFER(thread_frees_too_early);
  OFFER(threads_probe_alike);
  OFFER(threads_fit_their_messages);
  OFFER(threads_share_a_request);
  OFFER(changes_a_broadcast);
  OFFER(leaks_a_communicator);
  OFFER(puts_with_no_epoch);
  OFFER(gets_past_the_window);
  OFFER(mixes_operators);
  OFFER(shares_memory);
  OFFER(syncs_a_file_alone);
#if MPI_VERSION >= 4
  OFFER(changes_a_ready_partition);
#endif
  return MPI_Finalize();
}

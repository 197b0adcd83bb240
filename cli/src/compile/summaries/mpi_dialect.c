// The operations of MLIR's `mpi` dialect. Each operand is a word, and each memref three: its address, length and type.
#include <mpi.h>
#include <stdint.h>

typedef intptr_t word;

// In the order of `ELEMENTS` in mlir.rs, and of the dialect's own numbers.
static const MPI_Datatype types[] = {MPI_INT8_T,   MPI_INT16_T,  MPI_INT32_T, MPI_INT64_T, MPI_UINT8_T, MPI_UINT16_T,
                                     MPI_UINT32_T, MPI_UINT64_T, MPI_FLOAT,   MPI_DOUBLE};
static const MPI_Op operators[] = {MPI_OP_NULL, MPI_MAX, MPI_MIN,  MPI_SUM,  MPI_PROD,   MPI_LAND,   MPI_BAND,
                                   MPI_LOR,     MPI_BOR, MPI_LXOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE};

// Each MLIR source brings a copy, and findings belong at its lines.
#define OPERATION(name, ...) __attribute__((weak, nodebug)) word scabbard_mpi_##name(__VA_ARGS__)
#define GIVES(type, call) \
  {                       \
    type result;          \
    call;                 \
    return (word)result;  \
  }
#define MESSAGE word buffer, word count, word type, word tag, word peer, word comm
#define ENVELOPE (void*)buffer, (int)count, types[type], (int)peer, (int)tag, (MPI_Comm)comm

OPERATION(init, void) { return MPI_Init(0, 0); }
OPERATION(finalize, void) { return MPI_Finalize(); }
OPERATION(comm_world, void) { return (word)MPI_COMM_WORLD; }
OPERATION(comm_rank, word comm) GIVES(int, MPI_Comm_rank((MPI_Comm)comm, &result))
OPERATION(comm_size, word comm) GIVES(int, MPI_Comm_size((MPI_Comm)comm, &result))
OPERATION(comm_split, word comm, word colour, word key)
GIVES(MPI_Comm, MPI_Comm_split((MPI_Comm)comm, (int)colour, (int)key, &result))
OPERATION(send, MESSAGE) { return MPI_Send(ENVELOPE); }
OPERATION(recv, MESSAGE) { return MPI_Recv(ENVELOPE, MPI_STATUS_IGNORE); }
OPERATION(isend, MESSAGE) GIVES(MPI_Request, MPI_Isend(ENVELOPE, &result))
OPERATION(irecv, MESSAGE) GIVES(MPI_Request, MPI_Irecv(ENVELOPE, &result))
OPERATION(barrier, word comm) { return MPI_Barrier((MPI_Comm)comm); }
OPERATION(error_class, word status) { return status; }
OPERATION(retval_check, word status, word asks_for_success) { return (status == 0) & asks_for_success; }

OPERATION(wait, word handle) {
  MPI_Request request = (MPI_Request)handle;
  return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

OPERATION(allreduce, word sent, word count, word type, word received, word room, word same_type, word comm, word op) {
  (void)room, (void)same_type;
  void* from = sent == received ? MPI_IN_PLACE : (void*)sent;
  return MPI_Allreduce(from, (void*)received, (int)count, types[type], operators[op], (MPI_Comm)comm);
}

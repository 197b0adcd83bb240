// For kernels' wide versions, whose steps each run a gang of threads. `src/gangs.rs` puts these together.
#pragma once
#include "steps.h"

BUILTIN(void, run_lane)(const struct Block* block, const char* arguments, uint32_t x, uint32_t y, uint32_t z, uint32_t warp_size,
                        void (*kernel)(const char*)) {
  running = (struct Running){*block, {x, y, z}, (z * block->size[1] + y) * block->size[0] + x, 0};
  running.block.warp_size = warp_size;
  __builtin_assume(x < 1024 && y < 1024 && z < 64 && running.linear < 1024 && block->size[0] <= 1024);
  kernel(arguments);
}

// Runs the gangs of the block's row, each to its next barrier. If they are the whole block and all come to the same one,
// there is nothing for the scheduler to decide. This then passes that barrier, and gives its resume point. Otherwise zero.
BUILTIN(uint32_t, run_gangs)(const struct Block* block, const char* arguments, struct Threads* threads, Step* step, uint32_t from,
                             uint64_t* answer, uint64_t local_bytes, uint32_t lanes) {
  const struct Row row = block->row;
  uint32_t x = row.index[0], y = row.index[1], z = row.index[2];
  uint64_t in_any = 0, in_all = UINT64_MAX, votes = 0, gang = row.first;
  do {
    step(block, arguments, gang, x, y, z, threads, block->locals + gang * local_bytes, from, *answer);
    in_any |= threads->stops[gang], in_all &= threads->stops[gang], votes += threads->given[gang];
    if ((x += lanes) == block->size[0] && (x = 0, ++y == block->size[1])) y = 0, z++;
  } while (++gang < row.first + row.count);
  *answer = votes;
  bool is_whole = row.first == 0 && z == block->size[2];
  return is_whole && in_any == in_all && (uint8_t)in_all == BARRIER ? (uint32_t)in_all >> 8 : 0;
}

// For a kernel with no barrier. To the scheduler, the whole grid is one thread.
BUILTIN(void, run_grid_of_gangs)(struct Block* block, const char* arguments, struct Threads* threads, Step* step, uint32_t lanes) {
  const uint32_t *grid = block->grid_size, width = block->size[0], height = block->size[1], depth = block->size[2];
  struct Block own = *block;
  for (uint64_t left = block->block_count; left > 0; left--) {
    for (uint32_t z = 0; z < depth; z++) {
      for (uint32_t y = 0; y < height; y++) {
        for (uint32_t x = 0; x < width; x += lanes) {
          step(&own, arguments, 0, x, y, z, threads, own.locals, 0, 0);
          if ((uint8_t)threads->stops[0] != EXIT) return;
        }
      }
    }
    if (++own.index[0] == grid[0]) own.index[0] = 0, own.index[1]++;
    if (own.index[1] == grid[1]) own.index[1] = 0, own.index[2]++;
  }
}

BUILTIN(uint64_t, first_answer)(const struct Block* block) { return block->row.answer; }

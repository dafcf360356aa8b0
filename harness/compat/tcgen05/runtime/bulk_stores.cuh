// Copies from shared to global memory, and whether they come too early for the warps that write their tile.
#pragma once

#include "tensor_memory.cuh"

INLINE uint32_t line_of(uint32_t address) { return bits(address, 0, 24) / LINE_BYTES % SHARED_LINES; }

// Comes before each store to shared memory, in a module that has such copies.
EXPORT void kr_shared_store(uint32_t address, uint32_t site) {
  const uint32_t lanes = active_lanes();
  if (Cta* cta = find_cta(cta_rank())) {
    Warp& warp = cta->state.warps.own();
    warp.wrote_shared = 1;
    cta->state.shared_writes[line_of(address)] = {site, own_warp(), bits(warp.sync_count, 0, 27)};
  }
  __syncwarp(lanes);
}

INLINE void check_tile_race(const Cta& cta, uint32_t source, uint32_t bytes, uint32_t site) {
  const uint32_t end = bits(source, 0, 24) + bytes;
#pragma unroll 1
  for (uint32_t line = line_of(source + LINE_BYTES - 1); line < SHARED_LINES && (line + 1) * LINE_BYTES <= end; ++line) {
    const SharedWrite write = cta.state.shared_writes[line];
    const bool has_synchronised = write.sync_count != bits(cta.state.warps.all[write.warp].sync_count, 0, 27);
    if (write.site && write.warp != own_warp() && !has_synchronised) return kr_warn(Fault::race, site, write.site, 0);
  }
}

// Comes before each copy. A warp that has just synchronised does not wait, or the others could go on to write their
// next tile over this one.
EXPORT void kr_bulk_store(uint32_t source, uint32_t bytes, uint32_t site) {
  const uint32_t lanes = active_lanes();
  Cta* cta = find_cta(cta_rank());
  if (cta && (cta->state.warps.own().wrote_shared || cta->state.warps.own().loads.end)) {
    kr_wait_for_turn(Turn::bulk_store);
    check_tile_race(*cta, source, bytes, site);
    fence_async();
  }
  __syncwarp(lanes);
}

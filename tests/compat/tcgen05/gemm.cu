// D = A·Bᵀ by CUTLASS's Sm100 builders. test_cutlass.py puts the types and shapes in front of this.

using namespace cute;
namespace collective = cutlass::gemm::collective;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm100, Operator, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, Sum, Sum, void,
    cutlass::layout::RowMajor, 8, Sum, cutlass::layout::RowMajor, 8, EpilogueSchedule>::CollectiveOp;
using Mainloop = collective::CollectiveBuilder<
    cutlass::arch::Sm100, Operator, A, LayoutA, ALIGN_A, B, LayoutB, ALIGN_B, Sum, Tile, Cluster,
    collective::StageCountAutoCarveout<int(sizeof(Epilogue::SharedStorage))>, Schedule>::CollectiveOp;
using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue>;

template <class Pointer>
void point(Pointer& pointer, void* address) {
  pointer = static_cast<Pointer>(address);
}

extern "C" int gemm(void* a, void* b, void* sfa, void* sfb, void* d, int m, int n, int k) {
  Kernel::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm, {m, n, k, 1}};
  auto& loop = arguments.mainloop;
  point(loop.ptr_A, a), point(loop.ptr_B, b), point(arguments.epilogue.ptr_D, d);
  loop.dA = cutlass::make_cute_packed_stride(Kernel::StrideA{}, {m, k, 1});
  loop.dB = cutlass::make_cute_packed_stride(Kernel::StrideB{}, {n, k, 1});
  arguments.epilogue.dD = cutlass::make_cute_packed_stride(Kernel::StrideD{}, {m, n, 1});
#if SCALED
  point(loop.ptr_SFA, sfa), point(loop.ptr_SFB, sfb);
  loop.layout_SFA = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFA(make_shape(m, n, k, 1));
  loop.layout_SFB = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFB(make_shape(m, n, k, 1));
#endif
  cutlass::gemm::device::GemmUniversalAdapter<Kernel> adapter;
  const cutlass::Status status = adapter.can_implement(arguments);
  return int(status == cutlass::Status::kSuccess ? adapter.run(arguments) : status);
}

// Holds each shape of tcgen05.ld to CuTe's account of it, with no GPU.
#include <stdio.h>

#include <cute/tensor.hpp>
#include <cute/atom/copy_traits_sm100.hpp>

namespace runtime {
#include "cpu.cpp"
}

int differing, compared;

template <class Load>
void compare(runtime::Shape shape, uint32_t packed, uint32_t half_offset = 0) {
  using Traits = cute::Copy_Traits<Load>;
  const runtime::Access access{0, shape, packed, half_offset};
  for (int thread = 0; thread < 32; ++thread)
    for (int index = 0; index < cute::size<1>(typename Traits::DstLayout{}) / 32; ++index, ++compared) {
      const int bit = typename Traits::ValID{}(typename Traits::DstLayout{}(thread, 32 * index));
      const runtime::Cell cell = access.cell(thread, index);
      differing += bit != 32 * (cell.lane << 16 | cell.column);
    }
}

int main() {
  using namespace cute::SM100::TMEM::LOAD;
  using runtime::Shape;
  compare<SM100_TMEM_LOAD_32dp32b4x>(Shape::s32x32b, 0);
  compare<SM100_TMEM_LOAD_32dp32b4x_16b>(Shape::s32x32b, 1);
  compare<SM100_TMEM_LOAD_16dp64b4x>(Shape::s16x64b, 0);
  compare<SM100_TMEM_LOAD_16dp64b4x_16b>(Shape::s16x64b, 1);
  compare<SM100_TMEM_LOAD_16dp128b2x>(Shape::s16x128b, 0);
  compare<SM100_TMEM_LOAD_16dp128b2x_16b>(Shape::s16x128b, 1);
  compare<SM100_TMEM_LOAD_16dp256b2x>(Shape::s16x256b, 0);
  compare<SM100_TMEM_LOAD_16dp256b1x_16b>(Shape::s16x256b, 1);
  compare<SM100_TMEM_LOAD_16dp32b2x>(Shape::s16x32bx2, 0, 2);
  compare<SM100_TMEM_LOAD_16dp32b2x_16b>(Shape::s16x32bx2, 1, 4);
  printf("%d of %d differ\n", differing, compared);
}

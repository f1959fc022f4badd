// RUN: gptc-opt %s --gpt-shard-state='ranks=3 stage=1 keep-whole=4' | FileCheck %s --check-prefixes=CHECK,KEPT,ONE
// RUN: gptc-opt %s --gpt-shard-state='ranks=3 stage=2 keep-whole=4' | FileCheck %s --check-prefixes=CHECK,KEPT,SCRATCH
// RUN: gptc-opt %s --gpt-shard-state='ranks=3 stage=3 keep-whole=4' | FileCheck %s --check-prefixes=CHECK,THREE,SCRATCH
// RUN: gptc-opt %s --gpt-shard-state='ranks=3 stage=0' | FileCheck %s --check-prefix=ZERO --implicit-check-not=whole

// ZERO: #gpt.mesh<data 3, tensor 1>

// Eight rows make three shards of three, so a kept whole lies in nine.
// CHECK:        @w : tensor<3x4xf32> sharding <shard_of 8 over data>{{$}}
// KEPT-NEXT:    @w.copy.whole : tensor<8x4xbf16> of @w.copy whole within @w.copy.padded at 0
// KEPT-NEXT:    @w.copy.padded : tensor<9x4xbf16>
// KEPT-NEXT:    @w.copy : tensor<3x4xbf16> of @w sharding <shard_of 8 over data> within @w.copy.padded at 0 by_rank
// THREE-NEXT:   @w.copy.whole : tensor<8x4xbf16> of @w.copy whole transient
// THREE-NEXT:   @w.copy : tensor<3x4xbf16> of @w sharding <shard_of 8 over data>{{$}}
// ONE:          @w.gradient : tensor<3x4xf32> of @w sharding <shard_of 8 over data> within @w.gradient.padded at 0 by_rank
// SCRATCH-NEXT: @w.gradient.whole : tensor<8x4xf32> of @w.gradient whole transient
// CHECK:        @gptc.slot.first_moments.w : tensor<3x4xf32> holds "first_moments" of @w sharding <shard_of 8 over data>{{$}}
// CHECK-NEXT:   @small : tensor<4xf32>{{$}}
gpt.state parameter @w : tensor<8x4xf32>
gpt.state copy @w.copy : tensor<8x4xbf16> of @w
gpt.state gradient @w.gradient : tensor<8x4xf32> of @w
gpt.state slot @gptc.slot.first_moments.w : tensor<8x4xf32> holds "first_moments" of @w
gpt.state parameter @small : tensor<4xf32>

// CHECK: gpt.read @w.copy.whole
// CHECK: gpt.accumulate @w.gradient.whole
func.func @micro() {
  %w = gpt.read @w.copy : tensor<8x4xbf16>
  %g = gpt.convert %w : (tensor<8x4xbf16>) -> tensor<8x4xf32>
  gpt.accumulate @w.gradient, %g : tensor<8x4xf32>
  return
}

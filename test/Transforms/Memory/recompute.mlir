// RUN: gptc-opt %s --gpt-recompute 2>&1 | FileCheck %s --check-prefix=FULL
// RUN: gptc-opt %s --gpt-recompute=bytes=1 2>&1 | FileCheck %s --check-prefix=LEAST
// RUN: gptc-opt %s --gpt-recompute=bytes=0 | FileCheck %s --check-prefix=NONE

!t = tensor<64x1024xf32>
!w = tensor<1024x1024xf32>
#forward0 = #gpt.origin<forward "f" layer 0>
#forward1 = #gpt.origin<forward "f" layer 1>
#backward0 = #gpt.origin<backward "b" layer 0>
#backward1 = #gpt.origin<backward "b" layer 1>
gpt.state input @x : !t
gpt.state parameter @w : !w
gpt.state output @y : !t

// Three tensors of 64 x 1024 x 4 bytes can go. %tanh is handed to the next layer, so it stays.
// FULL:      remark: recomputation frees 768.0 KiB
// FULL:      %[[TANH:.*]] = gpt.tanh
// FULL:      gpt.sin
// FULL-NEXT: %[[LATER:.*]] = gpt.exp %[[TANH]] {gpt.origin = #gpt.origin<backward "f" layer 1>}
// FULL-NEXT: gpt.linear %[[LATER]]
// FULL-NEXT: %[[EXP:.*]] = gpt.exp
// FULL-NEXT: %[[PRODUCT:.*]] = gpt.linear %[[EXP]]
// Nothing comes between the two ops that share a kernel.
// FULL-NEXT: gpt.mul %{{.*}}, %[[TANH]]
// FULL-NEXT: gpt.mul %{{.*}}, %[[PRODUCT]]
// FULL-NEXT: gpt.mul %{{.*}}, %[[EXP]]

// Both exps cost less than the product, and the first layer's is held for longer.
// LEAST:      remark: recomputation frees 256.0 KiB
// LEAST:      %[[PRODUCT:.*]] = gpt.linear
// LEAST:      gpt.sin
// LEAST-NEXT: gpt.linear
// LEAST-NEXT: %[[EXP:.*]] = gpt.exp {{.*}}backward "f" layer 0
// LEAST-NEXT: gpt.mul
// LEAST-NEXT: gpt.mul %{{.*}}, %[[PRODUCT]]
// LEAST-NEXT: gpt.mul %{{.*}}, %[[EXP]]

// NONE:     gpt.sin
// NONE-NOT: gpt.exp
func.func @micro() {
  %x = gpt.read @x : !t
  %w = gpt.read @w : !w
  %exp = gpt.exp %x {gpt.origin = #forward0} : (!t) -> !t
  %product = gpt.linear %exp, %w {gpt.origin = #forward0} : (!t, !w) -> !t
  %tanh = gpt.tanh %product {gpt.origin = #forward0} : (!t) -> !t
  %later = gpt.exp %tanh {gpt.origin = #forward1} : (!t) -> !t
  %end = gpt.sin %later {gpt.origin = #forward1} : (!t) -> !t
  %0 = gpt.linear %later, %w {gpt.origin = #backward1} : (!t, !w) -> !t
  %1 = gpt.mul %0, %tanh {gpt.origin = #backward0} : (!t, !t) -> !t
  %2 = gpt.mul %1, %product {gpt.origin = #backward0} : (!t, !t) -> !t
  %3 = gpt.mul %2, %exp {gpt.origin = #backward0} : (!t, !t) -> !t
  gpt.write @y, %3 {gpt.origin = #backward0} : !t
  return
}

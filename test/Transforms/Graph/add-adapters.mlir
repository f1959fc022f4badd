// RUN: gptc-opt %s --gpt-unroll --gpt-add-adapters='rank=2 scale=1.5' | FileCheck %s
// RUN: gptc-opt %s --gpt-unroll --gpt-add-adapters='rank=2 targets=h.1.k modules-to-save=lm_head' \
// RUN:   | FileCheck %s --check-prefix=PART
// RUN: gptc-opt %s --gpt-unroll --gpt-add-adapters='targets=h.1.out' --gpt-build-entry-points \
// RUN:   --gpt-autodiff | FileCheck %s --check-prefix=BACKWARD
// RUN: gptc-opt %s --gpt-unroll --gpt-add-adapters --gpt-choose-quantized=skip=h.0.k \
// RUN:   | FileCheck %s --check-prefix=NF4
// RUN: not gptc-opt %s --gpt-unroll --gpt-choose-quantized 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: not gptc-opt %s --gpt-unroll --gpt-add-adapters=targets=ut 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TYPO
// RUN: not gptc-opt %s --gpt-unroll --gpt-add-adapters=targets=lm_head 2>&1 \
// RUN:   | FileCheck %s --check-prefix=HEAD
// RUN: not gptc-opt %s --gpt-unroll --gpt-add-adapters=modules-to-save=q 2>&1 \
// RUN:   | FileCheck %s --check-prefix=HALF

// NONE: stores frozen linear layers in 4 bits, but none is frozen
// TYPO: has 'ut', which names no module; this model's linear layers are k, out, q
// HEAD: has 'lm_head', but {{.*}} move it to 'lora.modules_to_save'
// HALF: names 'h.0.q.weight' but not 'h.0.k.weight'

!ids = tensor<?x3xi32>
!x = tensor<?x3x4xf32>
!packed = tensor<?x3x10xf32>
!logits = tensor<?x3x7xf32>

// CHECK:     @embed.weight : {{.*}} frozen
// PART:      @embed.weight
// PART-NOT:  frozen
// PART-NEXT: @h.0.qk.weight : {{.*}} frozen
// NF4:       @embed.weight
// NF4-NOT:   quantized
// NF4:       @h.1.qk.weight : {{.*}} quantized double_nf4
gpt.state parameter @embed.weight : tensor<7x4xf32> init #gpt.fill<1.0>
gpt.state parameter @"h.{layer}.qk.weight" : tensor<10x4xf32> layers 2 init #gpt.fill<1.0> role column
    external [#gpt.external<"h.{layer}.q.weight", rows 6>, #gpt.external<"h.{layer}.k.weight", rows 4>]
gpt.state parameter @"h.{layer}.out.weight" : tensor<4x10xf32> layers 2 init #gpt.fill<1.0> role row

// The two As are stacked, and start within 1 / √4.
// CHECK:      @h.0.qk.lora_A.weight : tensor<4x4xf32> init #gpt.uniform<5.0{{.*}}> role replicated
// CHECK-SAME:   <"h.0.q.lora_A.weight", rows 2>, #gpt.external<"h.0.k.lora_A.weight", rows 2>
// CHECK-NEXT: tensor<6x2xf32> init #gpt.fill<0.0{{.*}}> role column {{.*}}"h.0.q.lora_B.weight"
// CHECK-NEXT: tensor<4x2xf32> init #gpt.fill<0.0{{.*}}> role column {{.*}}"h.0.k.lora_B.weight"
// CHECK-NEXT: @h.0.out.lora_A.weight : tensor<2x10xf32> {{.*}} role row
// CHECK-NEXT: @h.0.out.lora_B.weight : tensor<4x2xf32> {{.*}} role replicated

// CHECK-LABEL: func.func @forward
// CHECK:         %[[X:.*]] = gpt.embedding
// CHECK:         %[[T:.*]] = gpt.linear %[[X]], {{.*}} -> tensor<?x3x4xf32>
// CHECK:         gpt.constant 1.5
// CHECK:         %[[PARTS:.*]]:2 = gpt.split
// CHECK:         %[[Q:.*]] = gpt.linear %[[PARTS]]#0
// CHECK:         %[[K:.*]] = gpt.linear %[[PARTS]]#1
// CHECK:         %[[BOTH:.*]] = gpt.concat %[[Q]], %[[K]]
// CHECK:         %[[FROZEN:.*]] = gpt.linear %[[X]],
// CHECK:         gpt.add %[[FROZEN]], %[[BOTH]]

// Only one part of one layer has an adapter, so no zeros are made for the other.
// PART-LABEL: func.func @forward
// PART-NOT:     "lora" layer 0
// PART:         %[[PARTS:.*]]:2 = gpt.split
// PART:         %[[K:.*]] = gpt.add %[[PARTS]]#1,
// PART:         gpt.concat %[[PARTS]]#0, %[[K]]

// Nothing below the one adapter is differentiated, and only its two factors have gradients.
// BACKWARD-LABEL:   func.func @micro
// BACKWARD-NOT:       backward "linear_grad" layer
// BACKWARD-COUNT-2:   gpt.accumulate @h.1.out.lora_{{[AB]}}.weight.gradient
// BACKWARD-NEXT:      return
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %table = gpt.read @embed.weight : tensor<7x4xf32>
  %x = gpt.embedding %table, %tokens : (tensor<7x4xf32>, !ids) -> !x
  %y = gpt.repeat 2 (%x : !x) -> !x {
  ^bb0(%h: !x):
    %qk = gpt.read @"h.{layer}.qk.weight" : tensor<10x4xf32>
    %wide = gpt.linear %h, %qk : (!x, tensor<10x4xf32>) -> !packed
    %out = gpt.read @"h.{layer}.out.weight" : tensor<4x10xf32>
    %next = gpt.linear %wide, %out : (!packed, tensor<4x10xf32>) -> !x
    gpt.yield %next : !x
  }
  %logits = gpt.linear %y, %table : (!x, tensor<7x4xf32>) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}

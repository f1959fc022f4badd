// RUN: gptc-opt %s -split-input-file --gpt-add-update --gpt-expand-optimizer | FileCheck %s

// @a's 3 × 10 elements round up to 128, so @b starts there, and ends at 128 + 1000: two rows of 1024.
// CHECK:     @a : tensor<3x10xf32> within @flat.decayed.parameter at 0
// CHECK:     @gain : tensor<10xf32> within @flat.undecayed.parameter at 0
// CHECK:     @b : tensor<100x10xf32> within @flat.decayed.parameter at 128
// CHECK:     @gptc.slot.second_moments.b : tensor<100x10xf32> holds "second_moments" of @b within @flat.decayed.second_moments at 128
// CHECK:     @frozen : tensor<10x10xf32>{{$}}
// CHECK:     gpt.state parameter @flat.decayed.parameter : tensor<2x1024xf32>
// CHECK:     gpt.state parameter @flat.undecayed.parameter : tensor<1x1024xf32>
gpt.state parameter @a : tensor<3x10xf32>
gpt.state gradient @a.gradient : tensor<3x10xf32> of @a
gpt.state parameter @gain : tensor<10xf32>
gpt.state gradient @gain.gradient : tensor<10xf32> of @gain
gpt.state parameter @b : tensor<100x10xf32>
gpt.state gradient @b.gradient : tensor<100x10xf32> of @b
gpt.state parameter @frozen : tensor<10x10xf32>
gpt.state counter @loss_sum : tensor<f32>
gpt.state input @target_count : tensor<f32>

// CHECK-LABEL: func.func @last
// CHECK-NOT:     gpt.update
// One norm covers both groups.
// CHECK:         gpt.read @flat.decayed.gradient
// CHECK:         gpt.read @flat.undecayed.gradient
// CHECK:         %[[NORM:.*]] = gpt.sqrt
// Vectors get a decay of 0.
// CHECK:         %[[ZERO:.*]] = gpt.constant 0.0
// CHECK:         %[[LR:.*]] = gpt.read @gptc.optimizer.lr
// CHECK:         %[[LOST:.*]] = gpt.mul %[[LR]], %[[ZERO]]
// CHECK-NEXT:    %[[SHRINK:.*]] = gpt.sub %{{.*}}, %[[LOST]]
// CHECK:         %[[W:.*]] = gpt.read @flat.decayed.parameter
// CHECK:         gpt.mul %[[W]],
// CHECK:         %[[KEPT:.*]] = gpt.where lt %{{.*}}, %[[W]] {
// CHECK-NEXT:    %[[NEXT:.*]] = gpt.where lt %{{.*}}, %[[KEPT]] {
// CHECK:         gpt.write @flat.decayed.parameter, %[[NEXT]]
// CHECK-NEXT:    gpt.write @flat.decayed.first_moments
// CHECK-NEXT:    gpt.write @flat.decayed.second_moments
// CHECK-NEXT:    gpt.write @flat.decayed.gradient
// CHECK-NEXT:    %[[GAIN:.*]] = gpt.read @flat.undecayed.parameter
// CHECK:         gpt.mul %[[GAIN]], %[[SHRINK]]
// CHECK:         gpt.write @grad_norm, %[[NORM]]
func.func @micro() {
  return
}

// -----

// The update unscales the norm, and makes the 16-bit copy in the same sweep.
// CHECK:         gpt.state copy @w.copy : tensor<3x10xf16> of @w within @flat.decayed.copy at 0
// CHECK-LABEL: func.func @last
// CHECK:         %[[SCALE:.*]] = gpt.read @loss_scale
// CHECK:         %[[SCALED:.*]] = gpt.sqrt
// CHECK-NEXT:    %[[NORM:.*]] = gpt.div %[[SCALED]], %[[SCALE]]
// CHECK:         %[[COPY:.*]] = gpt.convert %[[NEXT:[0-9]+]] {{.*}} -> tensor<1x1024xf16>
// CHECK:         gpt.write @flat.decayed.parameter, %[[NEXT]]
// CHECK:         gpt.write @flat.decayed.copy, %[[COPY]]
// CHECK:         gpt.write @grad_norm, %[[NORM]]
// CHECK:         gpt.write @step_loss_scale
// CHECK:         gpt.write @loss_scale
gpt.state parameter @w : tensor<3x10xf32>
gpt.state gradient @w.gradient : tensor<3x10xf32> of @w
gpt.state copy @w.copy : tensor<3x10xf16> of @w
gpt.state counter @loss_sum : tensor<f32>
gpt.state counter @loss_scale : tensor<f32>
gpt.state input @target_count : tensor<f32>
func.func @micro() {
  return
}

// -----

// Both ranks have @gain, so each counts half of its squares.
// CHECK-LABEL: gpt.mesh
// CHECK:       func.func @last
// CHECK:         gpt.read @flat.decayed.gradient
// CHECK-NOT:     gpt.constant
// CHECK:         gpt.read @flat.undecayed.x2.gradient
// CHECK:         gpt.constant 5.000000e-01
// CHECK:         %[[SUM:.*]] = gpt.collective all_reduce over tensor
// CHECK-NEXT:    gpt.sqrt %[[SUM]]
module attributes {gpt.mesh = #gpt.mesh<data 2, tensor 2>} {
  gpt.state parameter @w : tensor<3x10xf32> sharding <split <0, [6]> over tensor>
  gpt.state gradient @w.gradient : tensor<3x10xf32> of @w sharding <split <0, [6]> over tensor>
  gpt.state parameter @gain : tensor<10xf32>
  gpt.state gradient @gain.gradient : tensor<10xf32> of @gain
  gpt.state counter @loss_sum : tensor<f32>
  gpt.state input @target_count : tensor<f32>
  func.func @micro() {
    return
  }
}

// RUN: gptc-opt %s --exec-stage-kernels | gptc-emit cuda | FileCheck %s
// RUN: gptc-opt %s --exec-stage-kernels | not gptc-emit cpu 2>&1 | FileCheck %s --check-prefix=CPU

// CPU: error: has a host arena, which only a CUDA program can have

// Only the host's compiler sees a host kernel, which is printed as for the CPU.
// CHECK:      #ifndef __CUDACC__
// CHECK-NEXT: #include "runtime/cuda/HostRows.h"
// CHECK:      using root_team = Team<64>;
// CHECK-NEXT: void root(Rows rows, const float *in0, BFloat16 *out0) {
// CHECK:        math::sqrt(
// CHECK-NEXT:   lanes.store(out0 + row * 64,
// CHECK:      std::unique_ptr<Kernel> make_root(Device &device) {
// CHECK-NEXT:   return makeHostKernel<kernels::root, kernels::root_team>(device, {});
// CHECK:      #if defined(__CUDACC__) || defined(GPTC_EMULATED)
// CHECK-NEXT: #include "runtime/cuda/Kernels.h"
// CHECK-NOT:  __global__

// CHECK:      {"out", "transfer",
// CHECK-NEXT:   makeTransfer(device, OffloadQueue::ToHost)
// CHECK:      {"in", "transfer",
// CHECK-NEXT:   makeTransfer(device, OffloadQueue::ToDevice)
// CHECK:      {"root", "host",
// CHECK-NEXT:   make_root(device)

// CHECK:      bufferTable[] = {
// CHECK-NEXT:   {0, 512},
// CHECK-NEXT:   {0, 512, /*host=*/true},
// CHECK-NEXT:   {512, 256, /*host=*/true},
// CHECK-NEXT:   {512, 256},

// Collectives are numbered apart from the rest. The queues: tensor, data, to host, to device, host.
// CHECK:      lastLaunches[] = {
// CHECK-NEXT:   : sum
// CHECK-NEXT:   {0, 1, 0, 0, 0}}, // {{.*}}: out
// CHECK-NEXT:   {0, 0, 1, 0, 0}}, // {{.*}}: root
// CHECK-NEXT:   {0, 0, 0, 0, 2}}, // {{.*}}: in

// The collective's 128 elements, then the transfers' 128 × 4 and 128 × 2 bytes.
// CHECK:      immediateTable[] = {128U, 0U, 512U, 0U, 256U, 0U, 0};
// CHECK:      .arenaBytes = 768,
// CHECK:      .hostBytes = 768}

#element = affine_map<(row, column) -> (row * 64 + column)>
!f = memref<128xf32>
!h = memref<128xbf16>

module attributes {gpt.mesh = #gpt.mesh<data 2, tensor 1>, exec.arena_bytes = 768,
                   exec.host_bytes = 768} {
  gpt.state gradient @gradient : tensor<128xf32> arena 0
  gpt.state parameter @weights : tensor<128xf32> host arena 0

  exec.collective @sum all_reduce over data of f32
  exec.transfer @out to_host
  exec.transfer @in
  exec.kernel @root host columns 64 {
  ^bb0(%x: memref<?xf32>, %y: memref<?xbf16>):
    %0 = exec.load %x[#element] : memref<?xf32> -> f32
    %1 = math.sqrt %0 : f32
    exec.store %1, %y[#element] : f32, memref<?xbf16>
  }

  func.func @last() {
    %gradient = exec.state @gradient : !f
    %weights = exec.state @weights : !f
    %staged = exec.alloc host arena 512 : !h
    %copy = exec.alloc arena 512 : !h
    %0 = exec.launch @sum rows 1 ins(%gradient : !f) outs(%gradient : !f) -> !exec.started
    exec.done %0
    %1 = exec.launch @out rows 1 ins(%gradient : !f) outs(%weights : !f) -> !exec.started
    exec.done %1
    %2 = exec.launch @root rows 2 ins(%weights : !f) outs(%staged : !h) -> !exec.started
    exec.done %2
    %3 = exec.launch @in rows 1 ins(%staged : !h) outs(%copy : !h) -> !exec.started
    exec.done %3
    return
  }
  func.func @init() { return }
  func.func @micro() { return }
  func.func @eval() { return }
  func.func @logits() { return }
  func.func @refresh() { return }
}

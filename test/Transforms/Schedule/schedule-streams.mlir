// RUN: gptc-opt %s --exec-schedule-streams | FileCheck %s
// RUN: gptc-opt %s --exec-schedule-streams=overlap=false | FileCheck %s --check-prefix=OFF
// RUN: gptc-opt %s --exec-schedule-streams --exec-pack-memory --exec-verify-streams -o /dev/null

!b = memref<64xf32>
module attributes {gpt.mesh = #gpt.mesh<data 2, tensor 2>} {
  gpt.state gradient @first : tensor<64xf32> within @flat at 0
  gpt.state gradient @second : tensor<64xf32> within @flat at 64
  gpt.state gradient @flat : tensor<128xf32>
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  exec.matmul @product {m = 1, n = 1, k = 1, stride_a = 1, stride_b = 1, stride_c = 1,
    input = f32, output = f32}
  exec.collective @sum all_reduce over data of f32
  exec.collective @near all_reduce over tensor of f32

  // The collective rises to its input, and is awaited only by the first use of its bytes.
  // CHECK-LABEL: @states
  // CHECK:         exec.launch @k rows 1
  // CHECK-NEXT:    %[[STARTED:.*]] = exec.launch @sum
  // CHECK-NEXT:    exec.launch @k rows 2
  // CHECK-NEXT:    exec.done %[[STARTED]]
  // CHECK-NEXT:    exec.launch @k rows 3
  // OFF-LABEL:   @states
  // OFF:           exec.launch @k rows 2
  // OFF-NEXT:      exec.launch @sum
  // OFF-NEXT:      exec.done
  func.func @states() {
    %first = exec.state @first : !b
    %second = exec.state @second : !b
    %flat = exec.state @flat : memref<128xf32>
    exec.launch @k rows 1 outs(%first : !b)
    exec.launch @k rows 2 outs(%second : !b)
    exec.launch @sum rows 1 ins(%first : !b) outs(%first : !b)
    exec.launch @k rows 3 outs(%flat : memref<128xf32>)
    return
  }

  // dX goes first, so that dW runs beside its sum. The packer must keep %dx for as long.
  // CHECK-LABEL: @hidden_by_a_product
  // CHECK:         exec.launch @product rows 2
  // CHECK-NEXT:    %[[STARTED:.*]] = exec.launch @sum
  // CHECK-NEXT:    exec.launch @product rows 1
  // CHECK-NEXT:    exec.done %[[STARTED]]
  func.func @hidden_by_a_product() {
    %dw = exec.alloc : !b
    %dx = exec.alloc : !b
    %sum = exec.alloc : !b
    exec.launch @product rows 1 outs(%dw : !b)
    exec.launch @product rows 2 outs(%dx : !b)
    exec.launch @sum rows 1 ins(%dx : !b) outs(%sum : !b)
    exec.launch @k rows 1 outs(%sum : !b)
    return
  }

  // Waiting for the tensor ranks does not wait for the data ranks.
  // CHECK-LABEL: @two_queues
  // CHECK:         %[[FAR:.*]] = exec.launch @sum
  // CHECK-NEXT:    %[[NEAR:.*]] = exec.launch @near
  // CHECK-NEXT:    exec.done %[[NEAR]]
  // CHECK-NEXT:    exec.launch @k
  // CHECK-NEXT:    exec.done %[[FAR]]
  func.func @two_queues() {
    %first = exec.state @first : !b
    %second = exec.state @second : !b
    exec.launch @sum rows 1 ins(%first : !b) outs(%first : !b)
    exec.launch @near rows 1 ins(%second : !b) outs(%second : !b)
    exec.launch @k rows 1 outs(%second : !b)
    return
  }

  // A prefetch stays where it is, or its memory would live longer. Nothing outlasts the entry.
  // CHECK-LABEL: @prefetch
  // CHECK:         exec.launch @k
  // CHECK-NEXT:    exec.launch @sum
  // CHECK-NEXT:    exec.done
  // CHECK-NEXT:    return
  func.func @prefetch() {
    %first = exec.state @first : !b
    %second = exec.state @second : !b
    %whole = exec.alloc : !b
    exec.launch @k rows 1 outs(%second : !b)
    exec.launch @sum rows 1 ins(%first : !b) outs(%whole : !b)
    return
  }
}

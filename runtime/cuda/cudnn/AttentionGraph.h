// Builds the cuDNN front-end graph for attention. This step needs no GPU.
#pragma once

#include "support/contract/KernelShapes.h"

#include <cudnn_frontend.h>

namespace gptc::cuda {

/// Operand n of a `Call`, counting inputs and then outputs, gets tensor UID n + 1.
inline void describeAttention(cudnn_frontend::graph::Graph &graph, const AttentionShape &shape,
                              int64_t sequences) {
  namespace fe = cudnn_frontend;
  using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;
  graph
      .set_io_data_type(shape.type == ElementType::BF16 ? fe::DataType_t::BFLOAT16
                                                        : fe::DataType_t::HALF)
      .set_intermediate_data_type(fe::DataType_t::FLOAT)
      .set_compute_data_type(fe::DataType_t::FLOAT);

  // Dimensions are always [sequences, heads, tokens, size]; the strides give the layout.
  const int64_t tokens = shape.sequence, keySize = shape.headSize, valueSize = shape.valueSize;
  int64_t number = 0;
  const auto rows = [&](const Tensor &tensor, int64_t heads, int64_t size, int64_t stride) {
    tensor->set_uid(++number)
        .set_dim({sequences, heads, tokens, size})
        .set_stride({tokens * stride, size, stride, 1});
    return tensor;
  };
  const auto statistics = [&](const Tensor &tensor) {
    tensor->set_uid(++number)
        .set_dim({sequences, shape.heads, tokens, 1})
        .set_stride({shape.heads * tokens, tokens, 1, 1})
        .set_data_type(fe::DataType_t::FLOAT);
    return tensor;
  };
  const auto input = [&](const char *name) {
    return graph.tensor(fe::graph::Tensor_attributes().set_name(name));
  };
  // As in `AttentionMask`, cuDNN's window counts the query's own key.
  const auto masked = [&](auto attributes) {
    attributes.set_causal_mask(true).set_attn_scale(shape.scale);
    if (shape.window)
      attributes.set_sliding_window_length(shape.window);
    return attributes;
  };

  const Tensor q = rows(input("Q"), shape.heads, keySize, shape.strideQ);
  const Tensor k = rows(input("K"), shape.keyHeads, keySize, shape.strideK);
  const Tensor v = rows(input("V"), shape.keyHeads, valueSize, shape.strideV);
  if (!shape.backward) {
    const auto [o, logSums] =
        graph.sdpa(q, k, v, masked(fe::graph::SDPA_attributes().set_generate_stats(true)));
    rows(o, shape.heads, valueSize, shape.strideO)->set_output(true);
    statistics(logSums)->set_output(true);
    return;
  }
  const Tensor o = rows(input("O"), shape.heads, valueSize, shape.strideO);
  const Tensor logSums = statistics(input("statistics"));
  const Tensor gradO = rows(input("dO"), shape.heads, valueSize, shape.strideGradO);
  const auto [gradQ, gradK, gradV] = graph.sdpa_backward(
      q, k, v, o, gradO, logSums,
      masked(fe::graph::SDPA_backward_attributes().set_deterministic_algorithm(!shape.atomic)));
  rows(gradQ, shape.heads, keySize, shape.strideGradQ)->set_output(true);
  rows(gradK, shape.keyHeads, keySize, shape.strideGradK)->set_output(true);
  rows(gradV, shape.keyHeads, valueSize, shape.strideGradV)->set_output(true);
}

} // namespace gptc::cuda

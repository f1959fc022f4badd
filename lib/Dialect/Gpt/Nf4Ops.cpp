// Frozen matrices in 4 bits.
#include "gptc/Dialect/Gpt/Ops.h"

#include "support/contract/Nf4.h"

using namespace mlir;

namespace gptc::gpt {

LogicalResult DequantizeOp::verify() {
  const ArrayRef<int64_t> packed = shapeOf(getRows()), shape = shapeOf(*this);
  const Nf4Row row{static_cast<int>(getPacks()), getQuantization() == Quantization::DoubleNf4};
  if (packed[0] != shape[0] || packed[1] != row.words())
    return emitOpError() << "needs " << shape[0] << " rows of " << row.words() << " words, but has "
                         << getRows().getType();
  if (getFirst() + shape[1] > getPacks())
    return emitOpError() << "takes " << shape[1] << " columns from " << getFirst()
                         << " on, but there are only " << getPacks();
  return success();
}

} // namespace gptc::gpt

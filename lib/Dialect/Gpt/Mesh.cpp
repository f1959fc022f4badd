// The module's mesh, and what a collective over it may do.
#include "gptc/Dialect/Gpt/Ops.h"

using namespace mlir;

namespace gptc::gpt {

static constexpr StringLiteral meshAttrName = "gpt.mesh";

Mesh meshOf(Operation *op) {
  Operation *module = isa<ModuleOp>(op) ? op : op->getParentOfType<ModuleOp>();
  auto mesh = module->getAttrOfType<MeshAttr>(meshAttrName);
  return mesh ? Mesh{mesh.getData(), mesh.getTensor()} : Mesh();
}

void setMesh(ModuleOp module, Mesh mesh) {
  module->setAttr(meshAttrName, MeshAttr::get(module.getContext(), mesh.data, mesh.tensor));
}

LogicalResult verifyTransfers(Operation *op, Collective kind, Axis axis, TypeRange from,
                              TypeRange to) {
  const int64_t ranks = meshOf(op).size(axis);
  if (ranks < 2)
    return op->emitOpError() << "needs at least two ranks along its axis of `gpt.mesh`";
  if (from.empty() || from.size() != to.size())
    return op->emitOpError() << "has " << from.size() << " sources and " << to.size()
                             << " destinations, expected as many of each and at least one";
  const int64_t piecesIn =
      kind == Collective::ReduceScatter || kind == Collective::Slice ? ranks : 1;
  const int64_t piecesOut = kind == Collective::AllGather ? ranks : 1;
  const Type element = cast<ShapedType>(from.front()).getElementType();
  for (size_t index = 0; index < from.size(); ++index) {
    const auto source = cast<ShapedType>(from[index]), destination = cast<ShapedType>(to[index]);
    if (source.getElementType() != element || destination.getElementType() != element)
      return op->emitOpError() << "must move only " << element;
    if (!source.hasStaticShape() || !destination.hasStaticShape() ||
        source.getNumElements() * piecesOut != destination.getNumElements() * piecesIn)
      return op->emitOpError() << "cannot turn " << source << " into " << destination << " among "
                               << ranks << " ranks";
  }
  return success();
}

} // namespace gptc::gpt

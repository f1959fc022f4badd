// The module's mesh, the syntax of its axes and of shardings, and what a collective may do.
#include "gptc/Dialect/Gpt/Ops.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace gptc::gpt {

static constexpr StringLiteral meshAttrName = "gpt.mesh";

Mesh meshOf(Operation *op) {
  Operation *module = isa<ModuleOp>(op) ? op : op->getParentOfType<ModuleOp>();
  Mesh mesh;
  if (auto attribute = module->getAttrOfType<MeshAttr>(meshAttrName))
    for (auto [axis, size] : llvm::zip_equal(Mesh::axes, attribute.getSizes()))
      mesh.*axis.size = size;
  return mesh;
}

static MeshAttr attributeOf(const Mesh &mesh, MLIRContext *context) {
  return MeshAttr::get(context, llvm::map_to_vector(Mesh::axes, [&](const Mesh::Axis &axis) {
                         return mesh.*axis.size;
                       }));
}

void setMesh(ModuleOp module, Mesh mesh) {
  module->setAttr(meshAttrName, attributeOf(mesh, module.getContext()));
}

static FailureOr<Mesh::Axis> parseAxis(AsmParser &parser) {
  for (const Mesh::Axis &axis : Mesh::axes)
    if (succeeded(parser.parseOptionalKeyword(axis.name)))
      return axis;
  return parser.emitError(parser.getCurrentLocation(), "expected the name of an axis of the mesh");
}

static ParseResult parseAxisSet(AsmParser &parser, Axes &axes) {
  axes = succeeded(parser.parseOptionalKeyword("all")) ? Axes::All : Axes::None;
  for (bool more = axes == Axes::None; more; more = succeeded(parser.parseOptionalPlus())) {
    const FailureOr<Mesh::Axis> axis = parseAxis(parser);
    if (failed(axis))
      return failure();
    axes = axes | axis->bit;
  }
  return success();
}

std::string namesOf(Axes axes, StringRef separator) {
  SmallVector<StringRef> names;
  for (const Mesh::Axis &axis : llvm::reverse(Mesh::axes))
    if (contains(axes, axis.bit))
      names.push_back(axis.name);
  return axes == Axes::All ? "all" : llvm::join(names, separator);
}

ParseResult parseAxes(AsmParser &parser, IntegerAttr &axes) {
  Axes set = Axes::None;
  const ParseResult result = parseAxisSet(parser, set);
  axes = parser.getBuilder().getI32IntegerAttr(static_cast<int32_t>(set));
  return result;
}

void printAxes(AsmPrinter &printer, Operation * /*op*/, IntegerAttr axes) {
  printer << namesOf(static_cast<Axes>(axes.getInt()), " + ");
}

template <typename Integer>
static ParseResult parseCount(AsmParser &parser, Integer &count) {
  const SMLoc place = parser.getCurrentLocation();
  if (parser.parseInteger(count))
    return failure();
  return count > 0 ? success() : ParseResult(parser.emitError(place, "expected a positive count"));
}

Attribute MeshAttr::parse(AsmParser &parser, Type /*odsType*/) {
  Mesh mesh;
  const auto parseSize = [&]() -> ParseResult {
    const FailureOr<Mesh::Axis> axis = parseAxis(parser);
    return failed(axis) ? ParseResult(failure()) : parseCount(parser, mesh.*axis->size);
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseSize))
    return nullptr;
  return attributeOf(mesh, parser.getContext());
}

void MeshAttr::print(AsmPrinter &printer) const {
  printer << "<";
  for (size_t index = getSizes().size(); index-- > 0;)
    if (getSizes()[index] > 1 || contains(Axes::Data | Axes::Tensor, Mesh::axes[index].bit))
      printer << Mesh::axes[index].name << " " << getSizes()[index] << (index ? ", " : ">");
}

Attribute ShardingAttr::parse(AsmParser &parser, Type /*odsType*/) {
  SplitAttr split;
  int64_t rows = 0;
  Axes splitAxes = Axes::None, shardAxes = Axes::None, partialAxes = Axes::None,
       rangeAxes = Axes::None;
  const auto over = [&](Axes &axes) {
    return parser.parseKeyword("over") || parseAxisSet(parser, axes);
  };
  const auto parsePart = [&]() -> ParseResult {
    if (succeeded(parser.parseOptionalKeyword("rows")))
      return failure(over(rangeAxes));
    if (succeeded(parser.parseOptionalKeyword("split")))
      return failure(parser.parseCustomAttributeWithFallback(split) || over(splitAxes));
    if (succeeded(parser.parseOptionalKeyword("shard_of")))
      return failure(parseCount(parser, rows) || over(shardAxes));
    return failure(parser.parseKeyword("partial", ", `rows`, `split` or `shard_of`") ||
                   over(partialAxes));
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parsePart))
    return nullptr;
  return get(parser.getContext(), split, splitAxes, rows, shardAxes, partialAxes, rangeAxes);
}

void ShardingAttr::print(AsmPrinter &printer) const {
  llvm::ListSeparator comma;
  printer << "<";
  if (getRangeAxes() != Axes::None)
    printer << StringRef(comma) << "rows over " << namesOf(getRangeAxes(), " + ");
  if (getSplit()) {
    printer << StringRef(comma) << "split ";
    printer.printStrippedAttrOrType(getSplit());
    printer << " over " << namesOf(getSplitAxes(), " + ");
  }
  if (getShardOf())
    printer << StringRef(comma) << "shard_of " << getShardOf() << " over "
            << namesOf(getShardAxes(), " + ");
  if (getPartialAxes() != Axes::None)
    printer << StringRef(comma) << "partial over " << namesOf(getPartialAxes(), " + ");
  printer << ">";
}

LogicalResult verifyTransfers(Operation *op, Collective kind, Axes axes, TypeRange from,
                              TypeRange to) {
  const int64_t ranks = meshOf(op).size(axes);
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
        source.getNumElements() * piecesOut != destination.getNumElements() * piecesIn ||
        (kind == Collective::AllToAll && source.getNumElements() % ranks))
      return op->emitOpError() << "cannot turn " << source << " into " << destination << " among "
                               << ranks << " ranks";
  }
  return success();
}

} // namespace gptc::gpt

// Converts between a library kernel's op and its shape. Each field `strideA` of the shape is the
// op's attribute `stride_a`, and an attribute that is absent has the field's default value.
#pragma once

#include "mlir/IR/Builders.h"
#include "support/contract/Target.h"
#include "llvm/ADT/StringExtras.h"

namespace gptc::exec {

ElementType elementTypeOf(mlir::Type type);
mlir::Type toMlirType(ElementType type, mlir::MLIRContext *context);

struct FieldName {
  std::string field, attribute;
};

/// Calls `visit(FieldName, field)` for each field that the shape's `GPTC_FIELDS` lists.
template <typename Shape, typename Visit>
void forEachField(Shape &shape, Visit visit) {
  static const std::vector<FieldName> names = [] {
    std::vector<FieldName> all;
    for (const llvm::StringRef name : llvm::split(Shape::fieldNames, ", "))
      all.push_back({name.str(), llvm::convertToSnakeFromCamelCase(name)});
    return all;
  }();
  auto name = names.begin();
  std::apply([&](auto &...fields) { (visit(*name++, fields), ...); }, shape.fields());
}

template <typename Shape>
Shape readShape(mlir::Operation *op) {
  Shape shape{};
  forEachField(shape, [op]<typename T>(const FieldName &name, T &field) {
    const mlir::Attribute attribute = op->getAttr(name.attribute);
    if (!attribute)
      return;
    if constexpr (std::is_same_v<T, bool>)
      field = true;
    else if constexpr (std::is_same_v<T, float>)
      field = llvm::cast<mlir::FloatAttr>(attribute).getValue().convertToFloat();
    else if constexpr (std::is_same_v<T, ElementType>)
      field = elementTypeOf(llvm::cast<mlir::TypeAttr>(attribute).getValue());
    else
      field = static_cast<T>(llvm::cast<mlir::IntegerAttr>(attribute).getInt());
  });
  return shape;
}

template <typename Shape>
mlir::NamedAttrList attributesOf(Shape shape, mlir::Builder builder) {
  mlir::NamedAttrList attributes;
  forEachField(shape, [&]<typename T>(const FieldName &name, T field) {
    mlir::Attribute attribute;
    if constexpr (std::is_same_v<T, bool>)
      attribute = field ? builder.getUnitAttr() : nullptr;
    else if constexpr (std::is_same_v<T, float>)
      attribute = builder.getF32FloatAttr(field);
    else if constexpr (std::is_same_v<T, ElementType>)
      attribute = mlir::TypeAttr::get(toMlirType(field, builder.getContext()));
    else if constexpr (std::is_enum_v<T>)
      attribute = builder.getI32IntegerAttr(static_cast<int32_t>(field));
    else
      attribute = builder.getI64IntegerAttr(field);
    if (attribute)
      attributes.append(name.attribute, attribute);
  });
  return attributes;
}

} // namespace gptc::exec

// Where in a file its token ids lie, and how each is stored.
#pragma once

#include <cstdint>

namespace gptc {

enum class IdType { UInt8, Int8, UInt16, Int16, UInt32, Int32, Int64 };

/// Calls `visit` with a zero of the C++ type.
template <typename Visit>
auto withIdType(IdType type, const Visit &visit) {
  switch (type) {
  case IdType::UInt8:
    return visit(uint8_t{});
  case IdType::Int8:
    return visit(int8_t{});
  case IdType::UInt16:
    return visit(uint16_t{});
  case IdType::Int16:
    return visit(int16_t{});
  case IdType::UInt32:
    return visit(uint32_t{});
  case IdType::Int32:
    return visit(int32_t{});
  case IdType::Int64:
    break;
  }
  return visit(int64_t{});
}

inline int64_t widthOf(IdType type) {
  return withIdType(type, [](auto id) { return int64_t{sizeof id}; });
}

struct IdLayout {
  IdType type;
  int64_t offset; ///< In bytes; a multiple of the type's width.
  int64_t count;
};

} // namespace gptc

// A pickle is a program for a stack machine. This machine implements only the opcodes that build
// data.
#include "support/data/Pickle.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <cstring>
#include <map>
#include <utility>

namespace gptc {

namespace {

/// The names are those of Python's pickletools.
enum class Op : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  Pop = '0',
  PopMark = '1',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8A,
  Long4 = 0x8B,
  ShortBinUnicode = 0x8C,
  BinUnicode8 = 0x8D,
  BinBytes8 = 0x8E,
  EmptySet = 0x8F,
  AddItems = 0x90,
  FrozenSet = 0x91,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
  ByteArray8 = 0x96,
};

using Value = Pickle::Value;
using Items = std::vector<uint32_t>;

class Machine {
public:
  Machine(std::string_view bytes, const std::string &origin) : bytes(bytes), origin(origin) {}

  Pickle run() {
    if (bytes.size() > Pickle::maxBytes)
      refuse("the pickle is larger than 16 MiB");
    if (static_cast<Op>(number(1)) != Op::Proto)
      refuse("expected a pickle of protocol 2 to 5");
    if (const uint64_t protocol = number(1); protocol < 2 || protocol > 5)
      refuse(strFormat("expected a pickle of protocol 2 to 5, found {}", protocol));
    for (;;) {
      opOffset = offset;
      const auto op = static_cast<Op>(number(1));
      if (op == Op::Stop)
        break;
      if (!buildScalar(op) && !buildContainer(op))
        control(op);
    }
    pickle.root = pop(1)[0];
    if (!stack.empty() || !marks.empty() || offset != bytes.size())
      refuse("the pickle holds more than one value");
    return std::move(pickle);
  }

private:
  bool buildScalar(Op op) {
    switch (op) {
    case Op::BinInt1:
      return pushInteger(static_cast<int64_t>(number(1)));
    case Op::BinInt2:
      return pushInteger(static_cast<int64_t>(number(2)));
    case Op::BinInt:
      return pushSigned(take(4));
    case Op::Long1:
      return pushSigned(take(number(1)));
    case Op::Long4:
      return pushSigned(take(number(4)));
    case Op::ShortBinUnicode:
    case Op::ShortBinString: // Python 2's str.
      return pushText(number(1));
    case Op::BinUnicode:
    case Op::BinString:
      return pushText(number(4));
    case Op::BinUnicode8:
      return pushText(number(8));
    case Op::ShortBinBytes:
      return pushOther(number(1));
    case Op::BinBytes:
      return pushOther(number(4));
    case Op::BinBytes8:
    case Op::ByteArray8:
      return pushOther(number(8));
    case Op::BinFloat:
      return pushOther(8);
    case Op::None:
    case Op::NewTrue:
    case Op::NewFalse:
      return pushOther(0);
    default:
      return false;
    }
  }

  bool buildContainer(Op op) {
    switch (op) {
    case Op::EmptyDict:
      return push({Value::Dict, 0, {}, {}});
    case Op::EmptyList:
    case Op::EmptyTuple:
    case Op::EmptySet:
      return pushList({});
    case Op::Tuple1:
    case Op::Tuple2:
    case Op::Tuple3:
      return pushList(pop(static_cast<size_t>(op) - static_cast<size_t>(Op::Tuple1) + 1));
    case Op::Tuple:
    case Op::FrozenSet:
      return pushList(popToMark());
    case Op::Append:
      return extend(Value::List, pop(1));
    case Op::Appends:
    case Op::AddItems:
      return extend(Value::List, popToMark());
    case Op::SetItem:
      return extend(Value::Dict, pop(2));
    case Op::SetItems:
      return extend(Value::Dict, popToMark());
    default:
      return false;
    }
  }

  void control(Op op) {
    switch (op) {
    case Op::Frame: // Only a hint for buffering.
      if (const uint64_t size = number(8); size > bytes.size() - offset)
        refuse("the pickle is truncated");
      return;
    case Op::Mark:
      requireRoom(marks.size());
      return marks.push_back(stack.size());
    case Op::Pop:
      return void(pop(1));
    case Op::PopMark:
      return void(popToMark());
    case Op::Memoize:
      return remember(memo.size());
    case Op::BinPut:
      return remember(number(1));
    case Op::LongBinPut:
      return remember(number(4));
    case Op::BinGet:
      return recall(number(1));
    case Op::LongBinGet:
      return recall(number(4));
    case Op::Global:
    case Op::StackGlobal:
      refuse("the pickle names a Python class or function, and gptc runs no code from a file");
    default:
      refuse(
          strFormat("the pickle's opcode 0x{:x} does not build plain data", static_cast<int>(op)));
    }
  }

  std::string_view take(uint64_t size) {
    if (size > bytes.size() - offset)
      refuse("the pickle is truncated");
    return bytes.substr(std::exchange(offset, offset + size), size);
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  bool push(Value value) {
    requireRoom(pickle.values.size());
    stack.push_back(pickle.values.size());
    pickle.values.push_back(std::move(value));
    return true;
  }
  bool pushInteger(int64_t integer) { return push({Value::Integer, integer, {}, {}}); }
  bool pushText(uint64_t size) { return push({Value::Text, 0, take(size), {}}); }
  bool pushList(Items items) { return push({Value::List, 0, {}, std::move(items)}); }
  bool pushOther(uint64_t size) {
    take(size);
    return push({});
  }
  bool pushSigned(std::string_view digits) {
    if (digits.size() > sizeof(int64_t))
      return push({});
    int64_t integer = !digits.empty() && (digits.back() & 0x80) ? -1 : 0;
    std::memcpy(&integer, digits.data(), digits.size());
    return pushInteger(integer);
  }

  void requireOperands(size_t count) const {
    if (stack.size() - (marks.empty() ? 0 : marks.back()) < count)
      refuse("the pickle is damaged: an opcode lacks its operands");
  }

  Items pop(size_t count) {
    requireOperands(count);
    const Items items(stack.end() - static_cast<ptrdiff_t>(count), stack.end());
    stack.resize(stack.size() - count);
    return items;
  }

  Items popToMark() {
    if (marks.empty())
      refuse("the pickle is damaged: an opcode lacks its mark");
    const Items items = pop(stack.size() - marks.back());
    marks.pop_back();
    return items;
  }

  bool extend(Value::Kind kind, const Items &items) {
    requireOperands(1);
    Value &container = pickle.values[stack.back()];
    if (container.kind != kind || (kind == Value::Dict && items.size() % 2 != 0))
      refuse("the pickle is damaged: items do not suit their container");
    container.items.insert(container.items.end(), items.begin(), items.end());
    return true;
  }

  void remember(uint64_t key) {
    requireOperands(1);
    requireRoom(memo.size());
    memo[key] = stack.back();
  }

  void recall(uint64_t key) {
    const auto found = memo.find(key);
    if (found == memo.end())
      refuse("the pickle is damaged: it refers to a value that it never stored");
    stack.push_back(found->second);
  }

  void requireRoom(size_t used) const {
    if (used == Pickle::maxValues)
      refuse(strFormat("the pickle has over {} values", formatCount(Pickle::maxValues)));
  }

  [[noreturn]] void refuse(const std::string &fault) const {
    throw InputError(strFormat("{}, offset {}: {}; save it again with only dicts, lists, numbers "
                               "and strings, or move it away",
                               origin, opOffset, fault));
  }

  std::string_view bytes;
  const std::string &origin;
  size_t offset = 0, opOffset = 0;
  Pickle pickle;
  Items stack;
  std::vector<size_t> marks; ///< The stack's height at each mark.
  std::map<uint64_t, uint32_t> memo;
};

} // namespace

Pickle Pickle::parse(std::string_view bytes, const std::string &origin) {
  return Machine(bytes, origin).run();
}

} // namespace gptc

// The emulated device's memory, and the host memory that is pinned for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace gptc::emulator {

/// Fills memory with a pattern that reads as NaN in every float type, and as an out-of-range index.
void poison(void *begin, size_t bytes);

bool overlap(const void *first, size_t firstBytes, const void *second, size_t secondBytes);

/// A set of allocations that can say whether one of them holds a range.
class Allocations {
public:
  void add(const void *begin, size_t bytes);
  /// Returns the allocation's size. Refuses an address at which none begins.
  size_t remove(const void *begin);
  bool holds(const void *begin, size_t bytes) const;
  bool empty() const { return sizes.empty(); }

private:
  std::map<uintptr_t, size_t> sizes;
};

/// One reserved range of addresses, as large as the machine's memory. Allocations are poisoned, no
/// better aligned than CUDA promises, and kept apart by gaps that AddressSanitizer watches.
class DeviceMemory {
public:
  /// Device memory is accessible only while an `Access` exists; touching it at other times crashes.
  class Access {
  public:
    Access();
    ~Access();
    Access(const Access &) = delete;
    Access &operator=(const Access &) = delete;
  };

  /// Revokes the current `Access` for this object's lifetime.
  class NoAccess {
  public:
    NoAccess();
    ~NoAccess();
    NoAccess(const NoAccess &) = delete;
    NoAccess &operator=(const NoAccess &) = delete;
  };

  static DeviceMemory &instance();

  void *allocate(size_t bytes);
  void release(void *begin);

  size_t totalBytes() const { return capacity; }
  size_t freeBytes() const { return capacity - top; }
  /// How often the program has asked how much is free.
  int freeReadings() const { return readings; }
  void noteFreeReading() { ++readings; }
  bool isUnused() const { return allocations.empty(); }
  /// Whether one live allocation holds the whole range.
  bool holds(const void *begin, size_t bytes) const { return allocations.holds(begin, bytes); }
  /// Whether `address` is in the used range. Cheaper than `holds`, but also true in the gaps.
  bool spans(const void *address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(base) < top;
  }

private:
  DeviceMemory();
  /// Sets the protection of the pages from offset `from` to the last one in use.
  void protect(size_t from, int protection) const;

  size_t capacity, top = 0;
  char *base;
  Allocations allocations;
  int readings = 0;
};

/// Detects the host overwriting the source of a queued copy. Other queued work may change that
/// source, so it is hashed when the streams stop running and checked when they resume.
class PinnedMemory {
public:
  /// What a queued copy will read.
  struct Source {
    const void *begin;
    size_t bytes, hash;
    bool changedByHost = false;
  };

  /// Marks a period in which queued work runs, and so may change the watched sources.
  class Access {
  public:
    Access();
    ~Access();
    Access(const Access &) = delete;
    Access &operator=(const Access &) = delete;
  };

  static PinnedMemory &instance();

  void *allocate(size_t bytes);
  void release(void *begin);
  /// Whether one live allocation holds the whole range.
  bool holds(const void *begin, size_t bytes) const { return allocations.holds(begin, bytes); }
  /// Watches the range for as long as the result is kept.
  std::shared_ptr<const Source> watch(const void *begin, size_t bytes);

private:
  Allocations allocations;
  std::vector<std::shared_ptr<Source>> watched;
};

} // namespace gptc::emulator

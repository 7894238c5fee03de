// The operators and platforms of this build. The generator fills in the tables.
#pragma once

#include <string>

#include "core/kernel.h"
#include "core/layout.h"

namespace opyard {

template <class T>
struct List {
  const T* items;
  size_t size;

  const T* begin() const { return items; }
  const T* end() const { return items + size; }
  const T& operator[](size_t at) const { return items[at]; }
};

enum class Kind { input, update, output, integer, real, flag, choice, layout };

struct Parameter {
  const char* name;
  Kind kind;
  size_t offset;  // in the operator's struct
  bool optional;
  uint64_t in_place_of;       // a bit for each input whose memory this output may reuse
  List<const char*> choices;  // the names of an enum's members

  bool is_written() const { return kind == Kind::update || kind == Kind::output; }
  bool is_tensor() const { return kind == Kind::input || is_written(); }

  template <class T>
  T& in(void* op) const {
    return *reinterpret_cast<T*>(static_cast<char*>(op) + offset);
  }
};

// Room for any operator's struct.
struct alignas(Tensor) OperatorStorage {
  char bytes[3072];
};

struct Operator {
  const char* name;
  int number;
  size_t size;  // of its struct
  List<Parameter> parameters;
  void* (*create)(OperatorStorage&);
  // These two apply the rules of op.yaml, in this order, and fill in the sizes that they name.
  void (*check_inputs)(void* op);
  void (*check_outputs)(void* op);

  // The rest are null unless op.yaml asks for them.

  // Gives the sole output its shape, once the inputs are checked.
  void (*infer)(void* op);
  // Changes the batch in a checked call's sizes and shapes. Returns the batch that it had.
  int64_t (*resize)(void* op, int64_t size);
  // The name of an argument that is later than `revision` and not at its default, or null.
  const char* (*later_argument)(const void* op, int revision);
  FormatSet (*formats)(const void* op);
  Layout (*result_layout)(const void* op);
};

constexpr int kNativeSlot = 0, kReferenceSlot = 31;

// "0, 31", from one bit for each slot.
inline std::string slot_list(uint32_t slots) {
  std::string list;
  for (; slots; slots &= slots - 1) {
    list.append(list.empty() ? "" : ", ").append(std::to_string(__builtin_ctz(slots)));
  }
  return list;
}

// Which of a contract's schemas a provider has, and the libraries that make it callable.
struct Match {
  int schema;
  std::string torch, library;
};
using Matcher = Match (*)(int contract);

struct LinkedKernel {
  Kernel kernel;
  void (*check_limits)(const void* op);  // the contract's preconditions
};

struct Link {
  int slot;
  const LinkedKernel& (*open)(Matcher);  // with no matcher, as matched at configure time
};

// What one platform has of one operator.
struct Availability {
  uint32_t slots;                        // one bit for each active slot
  const char* hint;                      // how to get the operator, if it has no slot
  void (*check_limits)(const void* op);  // the native slot's; null if it has none
  List<Link> links;

  bool has(int slot) const { return slots >> slot & 1; }
};

struct Platform {
  const char* name;
  const char* option;  // the CMake option that builds it
  int device_type;
  const char* stream_attribute;   // of the framework's stream objects
  const Availability* available;  // by operator number; null if the platform was not built
  FormatSet formats;              // those that its own kernels can decode
};

struct FormatEntry {
  const char* name;
  int group_multiple;
  bool built;
};

extern const List<FormatEntry> kFormats;  // by the number of the Format
extern const List<Operator> kOperators;
extern const List<Platform> kPlatforms;

}  // namespace opyard

// A contract, and the provider that matches it in this process.
#pragma once

#include <atomic>
#include <map>

#include "bindings/torch/abi.h"
#include "core/registry.h"

namespace opyard::torch {

// A library as it was when the build was configured.
struct Stamp {
  const char* path;
  int64_t size, modified;
};

struct Contract {
  int number;
  const char *name, *overload;
  const char* torch_device;
  const char* runtime_prefix;  // of the device's runtime API, or "" if it leaves no errors pending
  int resolved_schema;
  const char *resolved_torch, *resolved_library;
  List<Stamp> stamps;
};

struct Provider {
  Provider(const Contract&, const Match&);

  const Contract& contract;
  const int schema;
  const Abi abi;
  bool plugged_in;  // the device is a plug-in's, whose library the provider's links to
  int32_t device_type;
  std::map<DType, int32_t> dtypes;
  Status (*from_blob)(void* data, int64_t rank, const int64_t* shape, const int64_t* strides,
                      int64_t offset, int32_t dtype, int32_t device_type, int32_t device_index,
                      Handle*);

  // Null where the device has no streams.
  Status (*current_device)(int32_t*) = nullptr;
  Status (*current_stream)(int32_t device, void**) = nullptr;
  Status (*enter_stream)(void* stream, int32_t device, Handle* guard) = nullptr;
  Status (*leave_stream)(Handle guard) = nullptr;

  int (*pending_error)() = nullptr;
  const char* (*error_name)(int) = nullptr;
};

// Matches and loads on first use. A failure is not remembered, so the cure needs no restart.
const Provider& provider_of(const Contract&, std::atomic<const Provider*>& cache, Matcher);

}  // namespace opyard::torch

// The bodies of the generated C entry points.
#pragma once

#include <new>

#include "core/call.h"
#include "core/view.h"

namespace opyard::c {

opyard_status report(const char* function, const Failure&);

void run(const Operator&, void* op, const opyard_options*);
void pack(const Operator&, void* op, const opyard_options*, int64_t* layout);
void workspace_size(const Operator&, void* op, const opyard_options*, size_t* size);
void max_workspace_size(const Operator&, void* op, const opyard_options*, size_t* size);
void shape(const Operator&, void* op, int64_t* shape);

// No exception may cross into C. A failure's message starts with the function's name.
template <class Body>
opyard_status guarded(const char* function, Body body) {
  try {
    body();
    return OPYARD_OK;
  } catch (const Failure& failure) {
    return report(function, failure);
  } catch (const std::bad_alloc&) {
    return report(function, {OPYARD_DEVICE_ERROR, "out of memory"});
  }
}

}  // namespace opyard::c

// Loads a platform's library on first use, so that a missing driver harms only its own platform.
#pragma once

#include "core/kernel.h"
#include "core/registry.h"

namespace opyard {

// The folder of the platforms' libraries, relative to the binary that holds the core. Each binding
// defines it.
extern const char kLibraryFolder[];

const Backend& backend_of(const Platform&);

// Whether its library loads and finds a device. The answer is kept.
bool is_present(const Platform&);

// Like backend_of, but the platform chooses its level again. Tests change levels this way.
const Backend& open_backend(const Platform&);

}  // namespace opyard

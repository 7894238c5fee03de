/* Questions about the library that was loaded. Include <opyard/opyard.h>. */
#ifndef OPYARD_CATALOG_H
#define OPYARD_CATALOG_H

#include "opyard/base.h"
#include "opyard/version.h"

/* Such as "1.2.3". It may be later than OPYARD_VERSION, which the program was compiled with. */
OPYARD_API const char* opyard_version(void);

/* The platforms, operators and weight formats that were built, counted from 0. Each function gives
   NULL past its last name. A platform's device may be absent. */
OPYARD_API const char* opyard_platform_name(size_t index);
OPYARD_API const char* opyard_operator_name(size_t index);
OPYARD_API const char* opyard_format_name(size_t index);

/* Sets bit n of `slots` if C can call the operator at slot n on the platform, and clears the rest.
   An operator that was not built is an OPYARD_UNSUPPORTED_ERROR. */
OPYARD_API opyard_status opyard_slots(const char* operator_name, const char* platform,
                                      uint32_t* slots);

#endif

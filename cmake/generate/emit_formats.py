"""Each weight format as a C++ type, and the formats that each platform can decode."""

from collections.abc import Iterable
from pathlib import Path

from .formats import FIELD_TYPES, PANEL_WIDTH, Format
from .plan import Plan
from .text import Files, c_comment, c_value, lines

TRAIT_TYPES = {
    "bits_of": "int",
    "group_multiple": "int",
    "header_bytes": "int",
    "has_zero": "bool",
    "has_minimum": "bool",
}


def _struct(format: Format) -> str:
    fields = (f"{FIELD_TYPES[t][0]} {name}[kPanelWidth];" for name, t in format.header.items())
    return f"""\
{c_comment(format.summary)}
struct {format.struct} {{
  static constexpr Format kFormat = Format::{format.name};
  static constexpr int kBits = bits_of(kFormat), kGroupMultiple = group_multiple(kFormat);
  static constexpr bool kHasZero = has_zero(kFormat), kHasMinimum = has_minimum(kFormat);

  struct Header {{
{lines(fields, 4)}
  }};
}};
"""


def _trait(name: str, formats: Iterable[Format]) -> str:
    cases = (f"if (format == Format::{f.name}) return {c_value(f.traits[name])};" for f in formats)
    return f"""\
OPYARD_HOST_DEVICE constexpr {TRAIT_TYPES[name]} {name}(Format format) {{
{lines(cases, 2)}
  return {{}};
}}
"""


def _list(name: str, formats: Iterable[Format]) -> str:
    return f"using {name} = FormatList<{', '.join(format.struct for format in formats)}>;"


def _formats_header(plan: Plan) -> str:
    known = plan.known_formats.values()
    return f"""\
#pragma once

#include "core/layout.h"

namespace opyard {{

constexpr int kPanelWidth = {PANEL_WIDTH};

enum class Format : int32_t {{ {", ".join(plan.known_formats)} }};

{lines(_trait(name, known) for name in TRAIT_TYPES)}
// A record is one group of a panel: the header, and then the codes.
OPYARD_HOST_DEVICE constexpr int64_t record_bytes(Format format, int64_t group_size) {{
  return header_bytes(format) + kPanelWidth * group_size * bits_of(format) / 8;
}}

// For the operators that name their format by `bit`.
inline Format integer_format(int64_t bit) {{
  if (bit == 4) return Format::int4;
  if (bit == 8) return Format::int8;
  fail(OPYARD_ARGUMENT_ERROR, "bit: must be 4 or 8, got %lld", static_cast<long long>(bit));
}}

{lines(map(_struct, known))}
{_list("BuiltFormats", plan.formats)}

}}  // namespace opyard
"""


def _decoders_header(plan: Plan, folder: Path) -> str:
    formats, owner = plan.formats_in(folder), folder.parent.name
    return f"""\
#pragma once

#include "generated/formats.h"
{lines(f'#include "platforms/{owner}/formats/{format.name}.h"' for format in formats)}

namespace opyard {{

{_list(f"{owner.capitalize()}Formats", formats)}

}}  // namespace opyard
"""


def emit(plan: Plan) -> Files:
    files = {"formats.h": _formats_header(plan)}
    for folder in plan.root.glob("platforms/*/formats"):
        files[f"decoders/{folder.parent.name}.h"] = _decoders_header(plan, folder)
    return files

"""Each weight format as a C++ type, and the formats that each platform can decode."""

from collections.abc import Iterable
from pathlib import Path

from .formats import FIELD_TYPES, PANEL_WIDTH, Format
from .plan import Plan
from .text import Files, c_comment, c_value, lines


def _fields(fields: dict[str, int]) -> str:
    return lines((f"{FIELD_TYPES[size]} {name}[kPanelWidth];" for name, size in fields.items()), 4)


def _struct(format: Format) -> str:
    return f"""\
{c_comment(format.summary)}
struct {format.struct} {{
  static constexpr Format kFormat = Format::{format.name};
  // A piece has kBits of each code. Any others are its kHighBits, which the subheader has.
  static constexpr int kBits = {format.bits - format.high_bits}, kHighBits = {format.high_bits};
  static constexpr int kGroupMultiple = group_multiple(kFormat);
  static constexpr bool kHasZero = has_zero(kFormat), kHasMinimum = has_minimum(kFormat);
  static constexpr bool kHasSubscale = has_subscale(kFormat);
  static constexpr bool kHasSubminimum = has_subminimum(kFormat);
  static constexpr bool kHasSubgroups = {c_value(bool(format.subheader_fields))};

  using ScaleBits = {FIELD_TYPES[format.header_fields["scale"]]};

  struct Header {{
{_fields(format.header_fields)}
  }};
  struct Subheader {{
{_fields(format.subheader_fields)}
  }};
}};
"""


def _trait(name: str, formats: Iterable[Format]) -> str:
    cases = (f"if (format == Format::{f.name}) return {c_value(f.traits[name])};" for f in formats)
    return f"""\
OPYARD_HOST_DEVICE constexpr {"bool" if name.startswith("has_") else "int"} {name}(Format format) {{
{lines(cases, 2)}
  return {{}};
}}
"""


def _scales_dtype(formats: Iterable[Format]) -> str:
    cases = (
        f"if (format == Format::{format.name}) return DType::{format.header['scale']};"
        for format in formats
        if not format.traits["has_half_scales"]
    )
    return f"""\
// `half` is the dtype of the activations.
constexpr DType scales_dtype([[maybe_unused]] Format format, DType half) {{
{lines(cases, 2)}
  return half;
}}
"""


def _list(name: str, formats: Iterable[Format]) -> str:
    return f"using {name} = FormatList<{', '.join(format.struct for format in formats)}>;"


def _formats_header(plan: Plan) -> str:
    known = plan.known_formats.values()
    traits = dict.fromkeys(name for format in known for name in format.traits)
    return f"""\
#pragma once

#include "core/layout.h"

namespace opyard {{

constexpr int kPanelWidth = {PANEL_WIDTH};

enum class Format : int32_t {{ {", ".join(plan.known_formats)} }};

{lines(_trait(name, known) for name in traits)}
{_scales_dtype(known)}
// A record is one group of a panel: the header, and then the rest of each step.
OPYARD_HOST_DEVICE constexpr int64_t record_bytes(Format format, int64_t group_size) {{
  return header_bytes(format) + group_size / group_multiple(format) * step_bytes(format);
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

#include "core/trace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>
#include <string_view>

#include "core/error.h"

namespace opyard {
namespace {

using namespace std::string_view_literals;
using Trace = std::map<std::string, uint32_t>;

constexpr size_t kMaxBytes = 1 << 20;  // far more than any trace

// Made absolute at load time: the working directory may change.
const std::string kPath = []() -> std::string {
  const char* const name = getenv("OPYARD_TRACE");
  if (!name || !*name) return "";
  char folder[4096];
  return *name == '/' || !getcwd(folder, sizeof folder) ? name : folder + ('/' + std::string(name));
}();

[[noreturn]] void refuse(const char* reason) {
  fail(OPYARD_ARGUMENT_ERROR, "OPYARD_TRACE: %s: %s", kPath.c_str(), reason);
}

struct Encoding {
  size_t width;  // of an ASCII character, in bytes
  size_t low_byte;
  std::string_view byte_order_mark;
};

// Those that Python's JSON reader, and so OPYARD_OPS, takes: UTF-8, UTF-16 and UTF-32.
constexpr Encoding kEncodings[] = {{1, 0, "\xEF\xBB\xBF"sv},
                                   {2, 0, "\xFF\xFE"sv},
                                   {2, 1, "\xFE\xFF"sv},
                                   {4, 0, "\xFF\xFE\0\0"sv},
                                   {4, 3, "\0\0\xFE\xFF"sv}};

// A trace is all ASCII, so this gives nullopt for any other character.
std::optional<std::string> decode(std::string_view bytes, const Encoding& encoding) {
  const std::string_view mark = encoding.byte_order_mark;
  if (bytes.substr(0, mark.size()) == mark) bytes.remove_prefix(mark.size());
  if (bytes.size() % encoding.width) return std::nullopt;
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const unsigned char byte = bytes[i];
    if (i % encoding.width == encoding.low_byte) {
      if (byte == 0 || byte > 127) return std::nullopt;
      text += byte;
    } else if (byte != 0) {
      return std::nullopt;
    }
  }
  return text;
}

void skip_spaces(std::string_view& text) {
  while (!text.empty() && isspace(text.front())) text.remove_prefix(1);
}

bool take(std::string_view& text, char wanted) {
  skip_spaces(text);
  if (text.empty() || text.front() != wanted) return false;
  text.remove_prefix(1);
  return true;
}

// Takes a list such as [0, 31], and sets a bit for each slot in it.
bool take_slots(std::string_view& text, uint32_t& slots) {
  if (!take(text, '[')) return false;
  while (!take(text, ']')) {
    unsigned slot;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), slot);
    if (error != std::errc() || slot > kReferenceSlot) return false;
    slots |= 1u << slot;
    text.remove_prefix(end - text.data());
    take(text, ',');
  }
  return true;
}

// A blank text is an empty trace.
std::optional<Trace> parse(std::string_view text) {
  Trace trace;
  if (take(text, '{')) {
    while (take(text, '"')) {
      const std::string name(text.substr(0, text.find('"')));
      text.remove_prefix(name.size());
      if (!take(text, '"') || !take(text, ':') || !take_slots(text, trace[name])) {
        return std::nullopt;
      }
      take(text, ',');
    }
    if (!take(text, '}')) return std::nullopt;
  }
  skip_spaces(text);
  if (!text.empty()) return std::nullopt;
  return trace;
}

// Refuses a file that holds anything else, so that it is not overwritten.
Trace read_trace(int file, size_t size) {
  if (size <= kMaxBytes) {
    std::string bytes(size, '\0');
    if (pread(file, bytes.data(), size, 0) != ssize_t(size)) refuse("cannot be read");
    for (const Encoding& encoding : kEncodings) {
      const std::optional<std::string> text = decode(bytes, encoding);
      if (const std::optional<Trace> trace = text ? parse(*text) : std::nullopt) return *trace;
    }
  }
  refuse("holds something other than a trace");
}

// Works in place, since the lock, the mode and any links belong to this very file. The file grows
// first, so that a full disk or a size limit is met while the old text is still whole.
void overwrite(int file, size_t old_size, std::string text) {
  const size_t new_size = text.size();
  text.resize(std::max(new_size, old_size + 1), ' ');
  const std::string spaces(text.size() - old_size, ' ');
  const auto write_at = [&](size_t offset, const std::string& bytes) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), offset);
    if (written == ssize_t(bytes.size())) return;
    const int cause = written < 0 ? errno : ENOSPC;
    refuse(strerror(ftruncate(file, old_size) == 0 ? cause : errno));
  };
  write_at(old_size, spaces);
  write_at(0, text);
  if (ftruncate(file, new_size)) refuse(strerror(errno));
}

// Adds to what is there, under a lock: a workload may be many runs, and many processes.
void record(const char* name, uint32_t slots) {
  const int file = open(kPath.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) refuse(strerror(errno));
  const struct Closer {
    int file;
    ~Closer() { close(file); }
  } closer{file};
  struct stat status;
  if (flock(file, LOCK_EX) || fstat(file, &status)) refuse(strerror(errno));
  if (!S_ISREG(status.st_mode)) refuse("is not a plain file");

  Trace trace = read_trace(file, status.st_size);
  trace[name] |= slots;
  const auto line = [](const auto& entry) {
    return "  \"" + entry.first + "\": [" + slot_list(entry.second) + "]";
  };
  overwrite(file, status.st_size, "{\n" + join(trace, line, ",\n") + "\n}\n");
}

}  // namespace

void trace(const Operator& operator_, uint32_t slots) {
  if (kPath.empty()) return;
  static auto* const recorded = new std::atomic<uint64_t>[kOperators.size]();
  const uint64_t marks = uint64_t{1} << 32 | slots;  // the high bit stands for the name
  if ((recorded[operator_.number] & marks) == marks) return;
  record(operator_.name, slots);
  recorded[operator_.number] |= marks;
}

}  // namespace opyard

// Makes every task of one call to paged attention, as NVIDIA's blocks would, and counts what they
// get wrong. It is built with a stand-in SDK, and answers in the form that questions.h gives.

#include <algorithm>
#include <vector>

#include "platforms/nvidia/attention/schedule.h"
#include "platforms/simt/attention/task.h"
#include "tests/platforms/questions.h"

using namespace opyard;
using namespace opyard::OPYARD_TARGET;

// Whether the ranges hold each of the keys from `first` up to `end` once, and no other.
bool cover_once(std::vector<KeyRange> ranges, int32_t first, int32_t end) {
  std::sort(ranges.begin(), ranges.end(), [](auto a, auto b) { return a.first < b.first; });
  for (const KeyRange& range : ranges) {
    if (range.first != first) return false;
    first = range.end;
  }
  return first == end;
}

void answer(const std::string&, const nvidia::Gpu& gpu) {
  const int64_t kv_heads = next_number(), group = next_number();
  const int64_t key_width = next_number(), value_width = next_number();
  const int32_t window = next_number();
  const bool batch_invariant = next_number();
  std::vector<int32_t> starts{0}, lengths(next_number());
  for (int32_t& length : lengths) {
    starts.push_back(starts.back() + next_number());
    length = next_number();
  }

  Attention a{};
  a.sizes = {starts.back(), int64_t(lengths.size()), kv_heads, group,
             *std::max_element(lengths.begin(), lengths.end())};
  a.by_group = Divisor(group);
  a.cu_seqlens_q = starts.data();
  a.seq_lens = lengths.data();
  a.paged = a.causal = true;
  a.window = window;
  nvidia::AttentionShape shape{key_width, value_width, /*is_mla=*/key_width != value_width};
  shape.is_paged = shape.fits_tensor_map = shape.has_near_tokens = true;
  const TaskGrid grid(a.sizes, nvidia::tensor_core_schedule(a.sizes, shape, batch_invariant, gpu));

  const int64_t heads = kv_heads * group;
  std::vector<std::vector<KeyRange>> taken(a.sizes.rows());
  for (uint32_t number = 0; number < grid.tasks; ++number) {
    const AttentionTask task(a, grid, number);
    for (int r = 0; task.has_work() && r < task.rows; ++r) {
      const KeyRange visible = task.visible_to(r);
      const KeyRange keys{std::max(task.keys.first, visible.first),
                          std::min(task.keys.end, visible.end)};
      if (keys.first < keys.end)
        taken.at(task.row(r).token * heads + task.row(r).head).push_back(keys);
    }
  }

  int64_t right_rows = 0;
  for (size_t sequence = 0; sequence < lengths.size(); ++sequence) {
    for (int64_t row = starts[sequence] * heads; row < starts[sequence + 1] * heads; ++row) {
      const int32_t end = lengths[sequence] - (starts[sequence + 1] - 1 - row / heads);
      right_rows += cover_once(taken[row], window ? std::max(end - window, 0) : 0, end);
    }
  }
  print("wrong_rows", a.sizes.rows() - right_rows);
  print("splits", grid.splits);
}

int main() { answer_questions(answer); }

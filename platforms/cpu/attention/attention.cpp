// Cuts a problem into tiles, shares them among threads, and merges their pieces.

#include "platforms/cpu/attention/attention.h"

#include "platforms/cpu/attention/main_loop.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET::attention {
namespace {

// With fewer tiles than this for each thread, the threads share each tile's pieces.
constexpr int64_t kTilesPerThread = 8;
// These bound the workspace for that. A larger problem has nearly enough tiles for every thread.
constexpr int64_t kMaxSharedRows = 1024, kMaxPieceFloats = 1 << 22;

int64_t piece_floats_for(const Problem& problem) {
  const int64_t pieces = ceil_div(problem.max_keys, kPieceKeys);
  if (pieces <= 1) return 0;
  const int64_t rows = lesser(problem.tokens() * problem.heads(), kMaxSharedRows);
  return lesser(rows * pieces * softmax_stride(problem), kMaxPieceFloats);
}

class Schedule {
 public:
  explicit Schedule(const Plan& plan) : plan_(plan), tile_rows_(max_tile_rows(plan.problem)) {
    const Problem& problem = plan.problem;
    plan.first_token[0] = std::clamp<int64_t>(problem.cu_seqlens_q[0], 0, problem.tokens());
    plan.first_tile[0] = 0;
    for (int64_t s = 0; s < problem.sequences; ++s) {
      // An offset that falls is raised to the one before it, so that no two tiles write one row.
      const int64_t first = plan.first_token[s];
      const int64_t end = std::clamp<int64_t>(problem.cu_seqlens_q[s + 1], first, problem.tokens());
      plan.first_token[s + 1] = end;
      plan.first_tile[s + 1] =
          plan.first_tile[s] + ceil_div((end - first) * problem.group_size(), tile_rows_);
    }
    tiles_per_head_ = plan.first_tile[problem.sequences];
    for (int64_t number = 0; number < tiles_per_head_; ++number) measure(tile(number));
  }

  int64_t tiles() const { return tiles_per_head_ * plan_.problem.kv_heads; }
  int64_t most_pieces() const { return most_pieces_; }
  int64_t work() const { return std::min(work_, 1e18); }

  // A KV head's tiles are neighbours, since those of one sequence read the same keys.
  Tile tile(int64_t number) const {
    const Problem& problem = plan_.problem;
    const int64_t kv_head = number / tiles_per_head_, within_head = number % tiles_per_head_;
    const int64_t* firsts = plan_.first_tile;
    const int64_t s =
        std::upper_bound(firsts, firsts + problem.sequences, within_head) - firsts - 1;
    const Range tokens{plan_.first_token[s], plan_.first_token[s + 1]};
    const int64_t first_row = (within_head - firsts[s]) * tile_rows_;
    const int rows =
        lesser(tile_rows_, (tokens.end - tokens.first) * problem.group_size() - first_row);
    return {problem, Keys(problem, s), tokens, kv_head, first_row, rows};
  }

 private:
  void measure(const Tile& tile) {
    const Range keys = tile.keys_seen(), pieces = tile.pieces();
    most_pieces_ = std::max(most_pieces_, pieces.end - pieces.first);
    const int64_t passes = ceil_div(tile.rows, kRowsInRegisters) * plan_.problem.kv_heads;
    work_ += double(keys.end - keys.first) * plan_.problem.key_width * passes;
  }

  const Plan& plan_;
  const int tile_rows_;
  int64_t tiles_per_head_, most_pieces_ = 0;
  double work_ = 0;
};

template <class T>
void write_row(const Tile& tile, int row, Softmax softmax) {
  const Problem& problem = tile.problem;
  const int64_t token = tile.token(row), head = tile.head(row);
  if (problem.sinks.present) {
    with_float_type(problem.sinks.dtype, [&](auto type) {
      softmax.add_sink(to_float(problem.sinks.as<decltype(type)>()[head]));
    });
  }
  softmax.write_mean(head_of<T>(problem.out, token, head), problem.value_width());
  if (problem.lse.present) problem.lse.row<float>(head)[token] = softmax.log_sum_exp();
}

template <class T>
void clear_tokens(const Problem& problem, Range tokens) {
  for (int64_t token = tokens.first; token < tokens.end; ++token) {
    for (int64_t head = 0; head < problem.heads(); ++head) {
      std::fill_n(head_of<T>(problem.out, token, head), problem.value_width(), T{});
      if (problem.lse.present) problem.lse.row<float>(head)[token] = -INFINITY;
    }
  }
}

template <class T>
void run_whole_tile(const Tile& tile) {
  alignas(64) float memory[kTileFloats];
  const int stride = softmax_stride(tile.problem), width = padded_value_width(tile.problem);
  const auto merged = [&](int row) { return Softmax(memory + row * stride, width); };
  for (int row = 0; row < tile.rows; ++row) merged(row).clear();

  MainLoop<T> loop(tile);
  loop.run(tile.pieces(), [&](int64_t) {
    for (int row = 0; row < tile.rows; ++row) merged(row).merge(loop.result(row));
  });
  for (int row = 0; row < tile.rows; ++row) write_row<T>(tile, row, merged(row));
}

template <class T>
void run_shared_tiles(const Plan& plan, const Schedule& schedule, int threads) {
  const Problem& problem = plan.problem;
  const int stride = softmax_stride(problem), width = padded_value_width(problem);
  const int64_t most_pieces = schedule.most_pieces();
  // `step` counts from the tile's first piece.
  const auto saved = [&](const Tile& tile, int row, int64_t step) {
    return Softmax(plan.pieces + (tile.row_number(row) * most_pieces + step) * stride, width);
  };

  // A task is one piece of one tile. A tile's neighbouring pieces share the set-up of a main loop.
  parallel_for_runs(threads, schedule.tiles() * most_pieces, [&](int64_t first, int64_t end) {
    for (int64_t number = first / most_pieces; number * most_pieces < end; ++number) {
      const Tile tile = schedule.tile(number);
      const Range all = tile.pieces();
      const int64_t first_task = number * most_pieces;
      const Range pieces{all.first + greater(first - first_task, 0),
                         lesser(all.first + end - first_task, all.end)};
      if (pieces.first >= pieces.end) continue;
      MainLoop<T> loop(tile);
      loop.run(pieces, [&](int64_t piece) {
        for (int row = 0; row < tile.rows; ++row) {
          saved(tile, row, piece - all.first).copy_from(loop.result(row));
        }
      });
    }
  });

  parallel_for(threads, schedule.tiles(), [&](int64_t number) {
    const Tile tile = schedule.tile(number);
    const int64_t steps = tile.pieces().end - tile.pieces().first;
    alignas(64) float memory[kMaxKeyWidth];
    Softmax merged(memory, width);
    for (int row = 0; row < tile.rows; ++row) {
      merged.clear();
      for (int64_t step = 0; step < steps; ++step) merged.merge(saved(tile, row, step));
      write_row<T>(tile, row, merged);
    }
  });
}

bool shares_tiles(const Plan& plan, const Schedule& schedule, int threads) {
  if (threads == 1 || schedule.most_pieces() <= 1) return false;
  if (schedule.tiles() >= kTilesPerThread * threads) return false;
  const Problem& problem = plan.problem;
  const int64_t softmaxes = problem.tokens() * problem.heads() * schedule.most_pieces();
  return softmaxes <= plan.piece_floats / softmax_stride(problem);
}

}  // namespace

Plan::Plan(const Problem& problem, Workspace& workspace)
    : problem(problem),
      first_token(workspace.take<int64_t>(problem.sequences + 1)),
      first_tile(workspace.take<int64_t>(problem.sequences + 1)),
      piece_floats(piece_floats_for(problem)),
      pieces(workspace.take<float>(piece_floats)) {}

void attend(const Plan& plan, const Context& context) {
  const Problem& problem = plan.problem;
  const Schedule schedule(plan);
  const int threads = threads_for(context, schedule.work());
  with_half_type(problem.out.dtype, [&](auto type) {
    using T = decltype(type);
    clear_tokens<T>(problem, {0, plan.first_token[0]});
    clear_tokens<T>(problem, {plan.first_token[problem.sequences], problem.tokens()});
    if (shares_tiles(plan, schedule, threads)) {
      run_shared_tiles<T>(plan, schedule, threads);
    } else {
      parallel_for(threads, schedule.tiles(),
                   [&](int64_t number) { run_whole_tile<T>(schedule.tile(number)); });
    }
  });
}

}  // namespace opyard::OPYARD_TARGET::attention

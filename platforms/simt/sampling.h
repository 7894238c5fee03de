// Draws a token from a row of logits. `Row` is a LogitRow, or has the same methods.
#pragma once

#include <cfloat>

#include "generated/ops/sample.h"
#include "ops/sample/noise.h"
#include "platforms/simt/logit_row.h"

namespace opyard::OPYARD_TARGET {

// A token this far below the largest logit, in temperatures, loses whatever the noise is. All such
// tokens together hold less of the weight than float32 can tell.
constexpr float kNegligible = 40;

template <class Value>
__device__ Value entry_or(const Tensor& tensor, int64_t row, Value absent) {
  return tensor.present ? tensor.as<Value>()[row] : absent;
}

// Every filter keeps the logits from some floor on.
template <class Row>
__device__ uint32_t draw(const Sample& op, int64_t row, Row& logits, const Leader& first) {
  const float largest = first.score;
  const float temperature = op.temperature.as<float>()[row];
  const float min_p = entry_or(op.min_p, row, 0.f), top_p = entry_or(op.top_p, row, 1.f);
  const int32_t top_k = entry_or(op.top_k, row, 0);
  const float least_weight = min_p > 0 ? fminf(min_p, 1) : 0;
  const float inverse_temperature = 1 / temperature;
  const auto weight_of = [&](float logit) {
    const float weight = quick_exp((logit - largest) * inverse_temperature);
    return weight >= least_weight ? weight : 0;
  };
  const SampleNoise noise(op.seeds.as<int64_t>()[row], op.positions.as<int64_t>()[row]);

  float floor = fmaxf(largest - kNegligible * temperature, -FLT_MAX);
  if (top_k > 0 && top_k < logits.size) floor = logits.floor_of_top(top_k, floor, largest);

  // Every filter keeps the largest logit, so it is the one to beat.
  const Leader largest_drawn{1 / noise.exponential(first.token), first.token};

  // top_p needs no floor of its own. A winner that it keeps would also have won among the tokens
  // that it keeps. One that it drops takes all the smaller logits along, and the draw is repeated.
  float kept_weight = 0, dropped = -INFINITY;
  for (bool is_first_draw = true;; is_first_draw = false) {
    Leader leader = largest_drawn;
    float total = 0;
    logits.for_mine_from(floor, [&](float logit, int token) {
      if (logit <= dropped) return;
      const float weight = weight_of(logit);
      total += weight;
      // Most tokens lose to a bound of their noise, which saves its logarithm.
      if (weight < leader.score * noise.uniform(token)) return;
      leader.offer(weight / noise.exponential(token), token);
    });
    const uint32_t winner = logits.best_of(leader).token;
    const float winning_logit = logits.logit_of(winner);
    if (!(top_p < 1) || winning_logit == largest) return winner;

    if (is_first_draw) kept_weight = top_p * logits.sum_of(total);
    float ahead = 0;
    logits.for_mine_from(winning_logit, [&](float logit, int) {
      if (logit > winning_logit) ahead += weight_of(logit);
    });
    if (logits.sum_of(ahead) < kept_weight) return winner;
    dropped = winning_logit;
  }
}

template <class Row>
__device__ uint32_t choose_token(const Sample& op, int64_t row, Row& logits) {
  Leader mine{-INFINITY, 0};
  logits.for_mine_from(-INFINITY, [&](float logit, int token) { mine.offer(logit, token); });
  const Leader largest = logits.best_of(mine);
  const bool is_drawn =
      op.temperature.as<float>()[row] >= kGreedyBelow && fabsf(largest.score) < INFINITY;
  return is_drawn ? draw(op, row, logits, largest) : largest.token;
}

}  // namespace opyard::OPYARD_TARGET

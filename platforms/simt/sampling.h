// Draws a token from a row of logits. `Row` is a LogitRow, or has the same methods.
#pragma once

#include <cfloat>

#include "generated/ops/sample.h"
#include "ops/sample/noise.h"
#include "platforms/simt/logit_row.h"

namespace opyard::OPYARD_TARGET {

// A token that is this many temperatures below the largest logit loses, whatever its noise. The
// weights of all such tokens together are too small to change a float32 total.
constexpr float kNegligible = 40;

struct RowSettings {
  float temperature, min_p, top_p;
  int32_t top_k;
  int64_t seed, position;

  __device__ RowSettings(const Sample& op, int64_t row)
      : temperature(op.temperature.as<float>()[row]),
        min_p(op.min_p.present ? op.min_p.as<float>()[row] : 0),
        top_p(op.top_p.present ? op.top_p.as<float>()[row] : 1),
        top_k(op.top_k.present ? op.top_k.as<int32_t>()[row] : 0),
        seed(op.seeds.as<int64_t>()[row]),
        position(op.positions.as<int64_t>()[row]) {}
};

// Each filter amounts to a floor, and keeps the logits at or above it.
template <class Row>
__device__ uint32_t draw(const RowSettings& settings, Row& logits, const Leader& first) {
  const float largest = first.score, inverse_temperature = 1 / settings.temperature;
  const float least_weight = settings.min_p > 0 ? fminf(settings.min_p, 1) : 0;
  const auto weight_of = [&](float logit) {
    const float weight = quick_exp((logit - largest) * inverse_temperature);
    return weight >= least_weight ? weight : 0;
  };
  const SampleNoise noise(settings.seed, settings.position);

  float floor = fmaxf(largest - kNegligible * settings.temperature, -FLT_MAX);
  if (settings.top_k > 0 && settings.top_k < logits.size) {
    floor = logits.floor_of_top(settings.top_k, floor, largest);
  }

  // Every filter keeps the largest logit, so it is the one to beat.
  const Leader largest_drawn{1 / noise.exponential(first.token), first.token};

  // top_p is applied by rejection, so its floor is never computed. If it keeps the winner, that
  // token would also have won among the kept tokens alone. If it drops the winner, it drops all
  // smaller logits too, and the draw is repeated without them.
  float kept_weight = 0, dropped = -INFINITY;
  for (bool is_first_draw = true;; is_first_draw = false) {
    Leader leader = largest_drawn;
    float total = 0;
    logits.for_mine_from(floor, [&](float logit, int token) {
      if (logit <= dropped) return;
      const float weight = weight_of(logit);
      total += weight;
      // `uniform` is a lower bound of the noise. It rules out most tokens without a logarithm.
      if (weight < leader.score * noise.uniform(token) || token == first.token) return;
      leader.offer(weight / noise.exponential(token), token);
    });
    const uint32_t winner = logits.best_of(leader).token;
    if (!(settings.top_p < 1) || winner == first.token) return winner;
    const float winning_logit = logits.logit_of(winner);
    if (is_first_draw) kept_weight = settings.top_p * logits.sum_of(total);
    if (winning_logit == largest) return winner;

    float ahead = 0;
    logits.for_mine_from(winning_logit, [&](float logit, int) {
      if (logit > winning_logit) ahead += weight_of(logit);
    });
    if (logits.sum_of(ahead) < kept_weight) return winner;
    floor = dropped = winning_logit;
  }
}

template <class Row>
__device__ uint32_t choose_token(const RowSettings& settings, Row& logits) {
  const Leader largest = logits.best_of(logits.my_largest());
  const bool is_drawn = settings.temperature >= kGreedyBelow && fabsf(largest.score) < INFINITY;
  return is_drawn ? draw(settings, logits, largest) : largest.token;
}

}  // namespace opyard::OPYARD_TARGET

// The running softmax of a row, and where a task's results go: to the outputs, or, if the keys are
// split, to partial rows that a second kernel merges.
#pragma once

#include "platforms/simt/attention/task.h"

namespace opyard::OPYARD_TARGET {

// The scores so far have the weights exp(score - peak), which add up to `total`.
struct alignas(8) Softmax {
  float peak, total;

  __device__ float weight(float score) const {
    return score == -INFINITY ? 0 : quick_exp(score - peak);
  }

  // Raises the running maximum to at least `score`. Returns the factor that rescales earlier sums.
  __device__ float raise_peak(float score) {
    const float old_peak = peak;
    peak = fmaxf(peak, score);
    const float factor = weight(old_peak);
    total *= factor;
    return factor;
  }

  __device__ float lse() const { return peak + logf(total); }
};

struct PartialRows {
  float* out;           // [rows, parts, width]
  Softmax* softmax;     // [rows, parts]
  int32_t* used_parts;  // [rows]

  PartialRows(Workspace& workspace, int64_t count, int64_t width)
      : out(workspace.take<float>(count * width)),
        softmax(workspace.take<Softmax>(count)),
        used_parts(workspace.take<int32_t>(count)) {}
};

// All that an attention kernel is given.
struct AttentionLaunch {
  Attention attention;
  TaskGrid grid;
  PartialRows partial;

  __device__ uint32_t heads() const { return attention.sizes.kv_heads * attention.sizes.group; }
  __device__ int64_t number_of(const QueryRow& row) const { return row.token * heads() + row.head; }

  __device__ float* partial_row(int part, const QueryRow& row) const {
    return partial.out + (number_of(row) * grid.parts + part) * attention.out.width;
  }

  // Writes kCount neighbouring numbers of a row in one store.
  template <class T, int kCount>
  __device__ void write_out(int part, const QueryRow& row, int column,
                            const float (&values)[kCount]) const {
    if (grid.parts == 1) return write_final_out<T>(row, column, values);
    store_together(partial_row(part, row) + column, values);
  }

  template <class T, int kCount>
  __device__ void write_final_out(const QueryRow& row, int column,
                                  const float (&values)[kCount]) const {
    store_together(attention.out.row<T>(row.token, row.head) + column, values);
  }

  // For a row whose numbers are divided by their total already.
  __device__ void write_lse(const AttentionTask& task, const QueryRow& row, float lse) const {
    if (grid.parts == 1) return write_final_lse(row, lse);
    write_partial_softmax(task.part, task.used_parts, row, {lse, 1});
  }

  __device__ void write_partial_softmax(int part, int used_parts, const QueryRow& row,
                                        const Softmax& softmax) const {
    partial.softmax[number_of(row) * grid.parts + part] = softmax;
    if (part == 0) partial.used_parts[number_of(row)] = used_parts;
  }

  __device__ void write_final_lse(const QueryRow& row, float lse) const {
    if (attention.lse) attention.lse[row.head * attention.sizes.tokens + row.token] = lse;
  }

 private:
  template <class T, int kCount>
  __device__ static void store_together(T* to, const float (&values)[kCount]) {
    struct alignas(sizeof(T) * kCount) Run {
      T values[kCount];
    } run;
    for (int i = 0; i < kCount; ++i) run.values[i] = from_float<T>(values[i]);
    *reinterpret_cast<Run*>(to) = run;
  }
};

}  // namespace opyard::OPYARD_TARGET

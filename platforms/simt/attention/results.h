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

  // Makes room for a score. Returns the factor for all that was weighted before.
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
  AttentionSchedule schedule;
  PartialRows partial;

  __device__ int64_t number_of(const QueryRow& row) const {
    return row.token * attention.sizes.kv_heads * attention.sizes.group + row.head;
  }

  __device__ float* partial_row(int part, const QueryRow& row) const {
    return partial.out + (number_of(row) * schedule.parts() + part) * attention.out.width;
  }

  // Writes kCount neighbouring numbers of a row in one store.
  template <class T, int kCount>
  __device__ void write_out(int part, const QueryRow& row, int column,
                            const float (&values)[kCount]) const {
    if (schedule.parts() == 1) return write_final_out<T>(row, column, values);
    store_together(partial_row(part, row) + column, values);
  }

  template <class T, int kCount>
  __device__ void write_final_out(const QueryRow& row, int column,
                                  const float (&values)[kCount]) const {
    store_together(attention.out.row<T>(row.token, row.head) + column, values);
  }

  // For a row whose numbers are divided by their total already.
  __device__ void write_lse(const AttentionTask& task, const QueryRow& row, float lse) const {
    if (schedule.parts() == 1) return write_final_lse(row, lse);
    write_partial_softmax(task.part, task.used_parts, row, {lse, 1});
  }

  __device__ void write_partial_softmax(int part, int used_parts, const QueryRow& row,
                                        const Softmax& softmax) const {
    partial.softmax[number_of(row) * schedule.parts() + part] = softmax;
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

// A thread takes one number of the output.
template <class T>
static __global__ void merge_splits(const AttentionLaunch call, int64_t elements) {
  begin_kernel();
  const Attention& a = call.attention;
  const int64_t width = a.out.width, heads = a.sizes.kv_heads * a.sizes.group;
  const int64_t at = first_thread(), number = at / width, column = at % width;
  if (at >= elements) return;
  // Bad offsets may leave a row unwritten.
  const int parts = clamped(call.partial.used_parts[number], 0, call.schedule.parts());
  const Softmax* of_part = call.partial.softmax + number * call.schedule.parts();
  const float* out = call.partial.out + number * call.schedule.parts() * width + column;

  Softmax softmax{-INFINITY, 0};
#pragma unroll 16
  for (int part = 0; part < parts; ++part) softmax.peak = fmaxf(softmax.peak, of_part[part].peak);
  float sum = 0;
#pragma unroll 16
  for (int part = 0; part < parts; ++part) {
    const float weight = softmax.weight(of_part[part].peak);
    softmax.total += weight;
    sum += weight * out[part * width];
  }
  const QueryRow row{number / heads, number % heads};
  a.out.row<T>(row.token, row.head)[column] = from_float<T>(sum * inverse_or_zero(softmax.total));
  if (column == 0) call.write_final_lse(row, softmax.lse());
}

template <class T>
static void merge_parts(const AttentionLaunch& call, const Context& context) {
  if (call.schedule.parts() == 1) return;
  const int64_t elements = call.attention.sizes.rows() * call.attention.out.width;
  launch(merge_splits<T>, ceil_div(elements, kThreads), kThreads, context, call, elements);
}

// Launches a kernel on all the tasks, and then merges what it left.
template <class T, class Threads>
static void launch_attention(void (*kernel)(AttentionLaunch), Threads threads,
                             const AttentionLaunch& call, const Context& context) {
  if (call.attention.sizes.rows() == 0) return;
  const int64_t tasks = AttentionTask::count(call.attention, call.schedule);
  launch(kernel, blocks_for(tasks), threads, context, call);
  merge_parts<T>(call, context);
}

}  // namespace opyard::OPYARD_TARGET

// A Mixtral decoder with int4 experts and a paged KV cache. It needs no Python and no torch.
//
//   moe_decoder FILE NEW_TOKENS PROMPT_TOKEN...
//
// It prints the ids of the likeliest new tokens. export_mixtral.py writes FILE.
#include <charconv>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <map>
#include <memory>
#include <numeric>
#include <opyard/opyard.hpp>
#include <string>
#include <vector>

// What an engine has already: tensors, a workspace and a reader for weights.

using Sizes = std::vector<int64_t>;
constexpr DLDataType kUint8{kDLUInt, 8, 1}, kInt32{kDLInt, 32, 1}, kInt64{kDLInt, 64, 1};
constexpr DLDataType kFloat32{kDLFloat, 32, 1};

// A view of host memory, which its copies share.
struct Tensor {
  DLDataType dtype;
  Sizes shape, strides;
  std::shared_ptr<char[]> memory;
  int64_t byte_offset = 0;

  Tensor(DLDataType dtype, Sizes shape)
      : dtype(dtype), shape(shape), strides(dense_strides(shape)), memory(new char[bytes()]) {}

  static Sizes dense_strides(const Sizes& shape) {
    Sizes strides(shape.size(), 1);
    for (int axis = shape.size() - 1; axis > 0; --axis) {
      strides[axis - 1] = strides[axis] * shape[axis];
    }
    return strides;
  }

  int64_t bytes() const { return shape.at(0) * strides.at(0) * (dtype.bits / 8); }

  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(memory.get() + byte_offset);
  }

  Tensor slice(int axis, int64_t first, int64_t count) const {
    Tensor part = *this;
    part.byte_offset += first * strides[axis] * (dtype.bits / 8);
    part.shape[axis] = count;
    return part;
  }

  // Only for a contiguous tensor.
  Tensor view(const Sizes& sizes) const {
    Tensor same = *this;
    same.shape = sizes;
    same.strides = dense_strides(sizes);
    return same;
  }

  operator DLTensor() const {
    auto *sizes = const_cast<int64_t*>(shape.data()), *steps = const_cast<int64_t*>(strides.data());
    return {data<char>(), {kDLCPU, 0}, int(shape.size()), dtype, sizes, steps, 0};
  }
};

opyard::Options with_workspace(size_t size) {
  static std::vector<char> workspace;
  if (workspace.size() < size) workspace.resize(size);
  opyard::Options options{};
  options.workspace = workspace.data();
  options.workspace_size = workspace.size();
  return options;
}

// Calls an operator, with as much workspace as it asks for.
#define RUN(op, ...) \
  opyard::op(__VA_ARGS__, with_workspace(opyard::op##_workspace_size(__VA_ARGS__)))

class Weights {
 public:
  explicit Weights(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string name;
    for (unsigned code, bits, rank; file >> name >> code >> bits >> rank;) {
      Sizes shape(rank);
      for (int64_t& size : shape) file >> size;
      const Tensor tensor({uint8_t(code), uint8_t(bits), 1}, shape);
      if (file.ignore().read(tensor.data<char>(), tensor.bytes())) tensors_.emplace(name, tensor);
    }
  }

  Tensor take(const std::string& name) {
    const auto found = tensors_.extract(name);
    if (!found) throw std::runtime_error("the file is missing, or has no " + name);
    return found.mapped();
  }

  float number(const std::string& name) { return *take(name).data<float>(); }

 private:
  std::map<std::string, Tensor> tensors_;
};

// The model. All of its arithmetic is Opyard's operators, except for the rotary table.

constexpr int64_t kPageSize = 16;
constexpr const DLTensor* kAbsent = nullptr;

struct Config {
  int64_t layers, heads, kv_heads, top_k;
  float eps, rope_theta;

  explicit Config(Weights& weights)
      : layers(weights.number("num_hidden_layers")),
        heads(weights.number("num_attention_heads")),
        kv_heads(weights.number("num_key_value_heads")),
        top_k(weights.number("num_experts_per_tok")),
        eps(weights.number("eps")),
        rope_theta(weights.number("rope_theta")) {}
};

// Where a step's tokens stand in their sequence, and in the cache.
struct Step {
  Tensor cos_sin, positions, slot_mapping, block_table, cu_seqlens_q, seq_lens;
};

struct Attention {
  Config config;
  Tensor qkv_weight, output_weight;
  int64_t head_size;
  Tensor key_cache, value_cache;

  Attention(Weights& weights, const std::string& prefix, Config config, int64_t pages)
      : config(config),
        qkv_weight(weights.take(prefix + "qkv")),
        output_weight(weights.take(prefix + "output")),
        head_size(output_weight.shape[1] / config.heads),
        key_cache(qkv_weight.dtype, {pages, kPageSize, config.kv_heads, head_size}),
        value_cache(key_cache.dtype, key_cache.shape) {}

  // Replaces `x` with the result.
  void forward(const Tensor& x, const Step& step) const {
    const int64_t tokens = x.shape[0], heads = config.heads, kv_heads = config.kv_heads;
    const Tensor qkv(x.dtype, {tokens, heads + 2 * kv_heads, head_size});
    RUN(linear, x, qkv_weight, qkv.view({tokens, qkv_weight.shape[0]}), /*bias=*/kAbsent);
    const Tensor query = qkv.slice(1, 0, heads), key = qkv.slice(1, heads, kv_heads);
    const Tensor value = qkv.slice(1, heads + kv_heads, kv_heads);

    const DLTensor optional_key = key;
    RUN(rotary_embedding, step.positions, step.cos_sin, query, &optional_key, /*is_neox=*/true);
    RUN(reshape_and_cache_flash, key, value, step.slot_mapping, key_cache, value_cache);
    const Tensor attended(x.dtype, query.shape);
    RUN(paged_attention, query, key_cache, value_cache, step.block_table, step.cu_seqlens_q,
        step.seq_lens, attended, /*sinks=*/kAbsent, /*scale=*/nullptr, /*causal=*/true,
        /*window=*/0, /*softcap=*/0, /*lse=*/kAbsent);
    RUN(linear, attended.view({tokens, heads * head_size}), output_weight, x, /*bias=*/kAbsent);
  }
};

// One projection of all the experts, and the number that says how it was packed.
struct Packed {
  Tensor bytes;
  int64_t layout;
};

Packed pack(Weights& weights, const std::string& name, bool gated) {
  const Tensor codes = weights.take(name + ".qweight"), scales = weights.take(name + ".scales");
  // These weights have no zero points, minimums, subscales, subminimums or order.
  Sizes shape(4);
  opyard::pack_weights_shape(codes, scales, kAbsent, kAbsent, kAbsent, kAbsent, kAbsent, "int4",
                             gated, shape.data());
  const Tensor bytes(kUint8, shape);
  return {bytes, RUN(pack_weights, codes, scales, bytes, kAbsent, kAbsent, kAbsent, kAbsent,
                     kAbsent, "int4", gated)};
}

struct Experts {
  int64_t top_k;
  Tensor router;
  Packed gate_up, down;

  Experts(Weights& weights, const std::string& prefix, Config config)
      : top_k(config.top_k),
        router(weights.take(prefix + "router")),
        gate_up(pack(weights, prefix + "gate_up", /*gated=*/true)),
        down(pack(weights, prefix + "down", /*gated=*/false)) {}

  // Replaces `x` with the result.
  void forward(const Tensor& x) const {
    const Tensor logits(kFloat32, {x.shape[0], router.shape[0]});
    const Tensor routing_weights(kFloat32, {x.shape[0], top_k});
    const Tensor ids(kInt32, routing_weights.shape), unused_indices(kInt32, routing_weights.shape);
    RUN(linear, x, router, logits, /*bias=*/kAbsent);
    RUN(topk_softmax, logits, /*bias=*/kAbsent, /*is_padding=*/kAbsent, /*renormalize=*/true,
        routing_weights, ids, unused_indices);
    // There are no orders, no map of experts and no biases.
    RUN(quantized_experts, x, gate_up.bytes, down.bytes, routing_weights, ids, x, kAbsent, kAbsent,
        kAbsent, kAbsent, kAbsent, gate_up.layout, down.layout, "silu", /*swiglu_alpha=*/0,
        /*swiglu_limit=*/0, /*activations=*/nullptr);
  }
};

struct Layer {
  Tensor attention_norm;
  Attention attention;
  Tensor experts_norm;
  Experts experts;
};

struct Decoder {
  Config config;
  Tensor embedding, final_norm, head;
  std::vector<Layer> layers;

  Decoder(Weights weights, int64_t pages)
      : config(weights),
        embedding(weights.take("embedding")),
        final_norm(weights.take("final_norm")),
        head(weights.take("head")) {
    for (int number = 0; number < config.layers; ++number) {
      const std::string prefix = std::to_string(number) + ".";
      layers.push_back({weights.take(prefix + "attention_norm"),
                        Attention(weights, prefix, config, pages),
                        weights.take(prefix + "experts_norm"), Experts(weights, prefix, config)});
    }
  }

  // Each position's cosines, and then its sines.
  Tensor rotations(int64_t positions) const {
    const int64_t pairs = layers.at(0).attention.head_size / 2;
    const Tensor table(kFloat32, {positions, 2 * pairs});
    for (int64_t position = 0; position < positions; ++position) {
      float* row = table.slice(0, position, 1).data<float>();
      for (int64_t pair = 0; pair < pairs; ++pair) {
        const float angle = position * float(std::pow(config.rope_theta, -double(pair) / pairs));
        row[pair] = std::cos(angle);
        row[pairs + pair] = std::sin(angle);
      }
    }
    return table;
  }

  // Caches the tokens' keys and values, and gives the logits that follow the last token.
  Tensor forward(const Tensor& token_ids, const Step& step) const {
    const int64_t tokens = token_ids.shape[0];
    const Tensor residual(embedding.dtype, {tokens, embedding.shape[1]});
    const Tensor x(residual.dtype, residual.shape);
    RUN(embedding, token_ids, embedding, residual, /*scale=*/1);
    for (const Layer& layer : layers) {
      RUN(rms_norm, residual, layer.attention_norm, config.eps, x);
      layer.attention.forward(x, step);
      RUN(add, residual, x, residual);
      RUN(rms_norm, residual, layer.experts_norm, config.eps, x);
      layer.experts.forward(x);
      RUN(add, residual, x, residual);
    }
    const Tensor last = residual.slice(0, tokens - 1, 1), logits(x.dtype, {1, head.shape[0]});
    RUN(rms_norm, last, final_norm, config.eps, last);
    RUN(linear, last, head, logits, /*bias=*/kAbsent);
    return logits;
  }
};

void generate(const std::string& path, const std::vector<int64_t>& prompt, int64_t new_tokens) {
  const int64_t length = prompt.size() + new_tokens, pages = length / kPageSize + 1;
  const Decoder decoder(Weights(path), pages);
  const Tensor cos_sin = decoder.rotations(length), text(kInt64, {length});
  for (size_t at = 0; at < prompt.size(); ++at) {
    const bool is_known = prompt[at] < decoder.embedding.shape[0];
    if (!is_known) throw std::runtime_error("there is no token " + std::to_string(prompt[at]));
    text.data<int64_t>()[at] = prompt[at];
  }

  // The one sequence has all the pages in order, so a token's slot is its position.
  const Tensor counting(kInt64, {length}), block_table(kInt32, {1, pages});
  std::iota(counting.data<int64_t>(), counting.data<int64_t>() + length, 0);
  RUN(copy, counting.slice(0, 0, pages).view({1, pages}), block_table);
  const Tensor cu_seqlens_q(kInt32, {2}), seq_lens(kInt32, {1});
  const Tensor temperature(kFloat32, {1}), seed(kInt64, {1});
  RUN(fill, cu_seqlens_q, 0);
  RUN(fill, temperature, 0);  // greedy
  RUN(fill, seed, 0);

  // The first step reads the whole prompt, and each later one the token that was just chosen.
  for (int64_t start = 0, end = prompt.size(); end < length; start = end++) {
    RUN(fill, cu_seqlens_q.slice(0, 1, 1), end - start);
    RUN(fill, seq_lens, end);
    const Tensor positions = counting.slice(0, start, end - start), next = text.slice(0, end, 1);
    const Step step{cos_sin, positions, positions, block_table, cu_seqlens_q, seq_lens};
    const Tensor logits = decoder.forward(text.slice(0, start, end - start), step);
    RUN(sample, logits, temperature, seed, counting.slice(0, end, 1), next, /*top_k=*/kAbsent,
        /*top_p=*/kAbsent, /*min_p=*/kAbsent);
    printf("%ld\n", long(*next.data<int64_t>()));
  }
}

int64_t whole_number(const std::string& text) {
  int64_t number = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && *end == '\0' && 0 <= number && number <= INT32_MAX) return number;
  throw std::runtime_error("'" + text + "' is not a whole number below 2^31");
}

int main(int count, char** arguments) try {
  if (count < 4) throw std::runtime_error("usage: moe_decoder FILE NEW_TOKENS PROMPT_TOKEN...");
  std::vector<int64_t> prompt;
  for (int at = 3; at < count; ++at) prompt.push_back(whole_number(arguments[at]));
  generate(arguments[1], prompt, whole_number(arguments[2]));
  return 0;
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}

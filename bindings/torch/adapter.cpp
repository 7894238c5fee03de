#include "bindings/torch/adapter.h"

#include <algorithm>
#include <cstring>

namespace opyard::torch {

Tensor view(const Tensor& tensor, check::Sizes sizes) {
  Tensor viewed = tensor;
  check::set_shape(viewed, sizes);
  if (tensor.present && viewed.count() != tensor.count()) {
    fail(OPYARD_UNSUPPORTED_ERROR, "the contract's view() changes the number of elements");
  }
  return viewed;
}

Tensor sliced(const Tensor& tensor, int axis, int64_t first, int64_t end) {
  if (!tensor.present) return tensor;
  if (axis >= tensor.rank || first < 0 || first > end || end > tensor.shape[axis]) {
    fail(OPYARD_UNSUPPORTED_ERROR, "the contract's slice lies outside its tensor");
  }
  Tensor part = tensor;
  part.data = tensor.as<char>() + first * tensor.strides[axis] * tensor.item_size();
  part.shape[axis] = end - first;
  return part;
}

Tensor with_axis(const Tensor& tensor, int axis) {
  if (!tensor.present) return tensor;
  if (axis > tensor.rank || tensor.rank == Tensor::kMaxRank) {
    fail(OPYARD_UNSUPPORTED_ERROR, "the contract's new axis lies outside its tensor");
  }
  Tensor wider = tensor;
  std::copy(tensor.shape + axis, tensor.shape + tensor.rank, wider.shape + axis + 1);
  std::copy(tensor.strides + axis, tensor.strides + tensor.rank, wider.strides + axis + 1);
  wider.shape[axis] = 1;
  wider.strides[axis] = axis < tensor.rank ? tensor.shape[axis] * tensor.strides[axis] : 1;
  ++wider.rank;
  return wider;
}

Tensor scratch(Workspace& workspace, DType dtype, check::Sizes sizes) {
  Tensor tensor;
  tensor.present = true;
  tensor.dtype = dtype;
  check::set_shape(tensor, sizes);
  if (tensor.count()) tensor.data = workspace.take<char>(tensor.count() * tensor.item_size());
  return tensor;
}

Adapter::Adapter(const Provider& provider, const Context& context)
    : provider_(provider),
      abi_(provider.abi),
      device_(context.device),
      stream_guard_(nullptr, provider.leave_stream) {
  if (!provider.enter_stream) return;
  // A guard costs more than asking, and torch is nearly always there already.
  int32_t device = -1;
  void* stream = nullptr;
  require(provider.current_device(&device));
  require(provider.current_stream(device_.index, &stream));
  if (device == device_.index && stream == context.stream) return;
  Handle guard = nullptr;
  require(provider.enter_stream(context.stream, device_.index, &guard));
  stream_guard_.reset(guard);
}

void Adapter::require(Status status) const {
  if (status == 0) return;
  if (provider_.pending_error) provider_.pending_error();  // or it would fail the next call too
  const std::string reason = abi_.last_error ? abi_.last_error() : "this torch logs why to stderr";
  fail(OPYARD_DEVICE_ERROR, "%s failed: %s", provider_.contract.name,
       reason.substr(0, reason.find('\n')).c_str());
}

Adapter::Owned Adapter::wrap(const Tensor& t) const {
  Handle handle = nullptr;
  require(provider_.from_blob(t.data, t.rank, t.shape, t.strides, 0, provider_.dtypes.at(t.dtype),
                              provider_.device_type, device_.index, &handle));
  return {handle, abi_.delete_tensor};
}

// To wrap memory, torch asks the driver where it is, which is slow. So a thread wraps all addresses
// from the lowest that it has met, and makes views of that.
Adapter::Owned Adapter::own(const Tensor& t) const {
  if (!t.data || provider_.plugged_in) return wrap(t);
  thread_local struct {
    Device device{};
    uintptr_t start = UINTPTR_MAX;
    Owned bytes{nullptr, nullptr};
  } all;
  const auto address = reinterpret_cast<uintptr_t>(t.data);
  if (address < all.start || device_.type != all.device.type || device_.index != all.device.index) {
    const uintptr_t start = address & -sizeof(int64_t);  // so that offsets are whole elements
    Tensor bytes;
    bytes.data = reinterpret_cast<void*>(start), bytes.dtype = DType::uint8;
    check::set_shape(bytes, {int64_t{1} << 62});
    all = {device_, start, wrap(bytes)};
  }
  Handle handle = nullptr;
  require(abi_.view_at(all.bytes.get(), address - all.start, provider_.dtypes.at(t.dtype), t.rank,
                       t.shape, t.strides, &handle));
  return {handle, abi_.delete_tensor};
}

void Adapter::zero(const Tensor& tensor) const {
  if (tensor.count()) require(abi_.zero(own(tensor).get()));
}

void Adapter::copy(const Tensor& to, const Tensor& from) const {
  if (to.data != from.data) require(abi_.copy(own(to).get(), own(from).get(), true));
}

// The dispatcher frees the tensors, lists, strings and optionals that it is given.
Value Adapter::tensor(const Tensor& t) const {
  if (!t.present) fail(OPYARD_UNSUPPORTED_ERROR, "the contract passes a tensor that is absent");
  return reinterpret_cast<Value>(own(t).release());
}

void Adapter::push_optional(const Tensor& t) { push(t.present ? some(tensor(t)) : 0); }

Value Adapter::real(double number) {
  Value bits;
  memcpy(&bits, &number, sizeof bits);
  return bits;
}

Value Adapter::text(const std::string& characters) const {
  Handle string = nullptr;
  require(abi_.new_string(characters.data(), characters.size(), &string));
  return reinterpret_cast<Value>(string);
}

Value Adapter::list(check::Sizes numbers) const {
  Handle list = nullptr;
  require(abi_.new_list(numbers.size(), &list));
  for (const int64_t number : numbers) require(abi_.append(list, number));
  return reinterpret_cast<Value>(list);
}

Value Adapter::some(Value value) const {
  Value* box = nullptr;
  abi_.new_value ? require(abi_.new_value(&box)) : void(box = new Value);
  *box = value;
  return reinterpret_cast<Value>(box);
}

void Adapter::dispatch() {
  const Contract& contract = provider_.contract;
  require(abi_.dispatch(contract.name, contract.overload, stack_, Abi::kVersion));
}

void Adapter::invoke(int results) {
  dispatch();
  for (int i = 0; i < results; ++i) {
    results_.emplace_back(reinterpret_cast<Handle>(stack_[i]), abi_.delete_tensor);
  }
  check_results(results);
}

void Adapter::invoke_for_list(size_t results) {
  dispatch();
  const Owned list(reinterpret_cast<Handle>(stack_[0]), abi_.delete_list);
  size_t size = 0;
  require(abi_.size_of(list.get(), &size));
  // Deleting a list leaves its tensors, so we own all of them, wanted or not.
  for (size_t i = 0; i < size; ++i) {
    Value item = 0;
    require(abi_.item_of(list.get(), i, &item));
    results_.emplace_back(reinterpret_cast<Handle>(item), abi_.delete_tensor);
  }
  check_results(results);
}

void Adapter::check_results(size_t count) const {
  const Contract& contract = provider_.contract;
  for (size_t i = 0; i < count; ++i) {
    if (i < results_.size() && results_[i]) continue;
    fail(OPYARD_DEVICE_ERROR, "%s returned no tensor", contract.name);
  }
  if (const int error = provider_.pending_error ? provider_.pending_error() : 0) {
    fail(OPYARD_DEVICE_ERROR, "%s left %s pending", contract.name, provider_.error_name(error));
  }
}

void Adapter::expect_result(int number, const char* name, const Tensor& passed) const {
  void* data = nullptr;
  require(abi_.data_of(results_[number].get(), &data));
  if (data == passed.data) return;
  fail(OPYARD_DEVICE_ERROR, "%s returned a tensor other than %s", provider_.contract.name, name);
}

void Adapter::copy_result(int number, const char* name, const Tensor& to) const {
  if (!to.present) return;
  const Handle result = results_[number].get();
  int64_t rank = 0, *shape = nullptr;
  require(abi_.rank_of(result, &rank));
  require(abi_.shape_of(result, &shape));
  // torch's copy would broadcast a wrong shape without a word.
  if (!std::equal(shape, shape + rank, to.shape, to.shape + to.rank)) {
    fail(OPYARD_DEVICE_ERROR, "%s returned a shape other than that of %s", provider_.contract.name,
         name);
  }
  require(abi_.copy(own(to).get(), result, true));
}

}  // namespace opyard::torch

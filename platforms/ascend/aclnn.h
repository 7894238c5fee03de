// A kernel here is a sequence of aclnn calls, walked once to measure its workspace and once to run.
#pragma once

#include <aclnn/acl_meta.h>

#include <memory>
#include <type_traits>
#include <vector>

#include "platforms/ascend/runtime.h"

// An aclnn operator's two phases.
#define OPYARD_ACLNN(Name) aclnn##Name##GetWorkspaceSize, aclnn##Name

namespace opyard::ascend {

using Shape = std::vector<int64_t>;

// Types that aclnn has and our operators do not, encoded as DType encodes DLPack's.
constexpr DType kInt4 = DType(0x1'04'00), kInt16 = DType(0x1'10'00);

aclDataType acl_type(DType);

bool is_contiguous(const Tensor&);

// An integer or a float, for the operators that take either.
struct Number {
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Number(T value) {
    if constexpr (std::is_integral_v<T>) {
      integer = value;
    } else {
      real = value;
      is_real = true;
    }
  }

  int64_t integer = 0;
  float real = 0;
  bool is_real = false;
};

// Queues aclnn calls on the stream, and hands out their scratch from the workspace.
class Launcher {
 public:
  // When a Scope ends, the scratch that was taken within it is free for reuse. That is safe, since
  // the stream runs the calls in order.
  class Scope {
   public:
    explicit Scope(Launcher& launcher) : launcher_(launcher), before_(launcher.workspace_) {}
    ~Scope() { launcher_.workspace_ = before_; }

   private:
    Launcher& launcher_;
    Workspace before_;
  };

  // With a null context it launches nothing, and only measures the workspace.
  explicit Launcher(const Context* context)
      : context_(context), workspace_(context ? context->workspace : nullptr) {}

  size_t workspace_size() const { return most_taken_; }

  void* take(size_t bytes);
  void clear(const Tensor& contiguous) const;

  // These last as long as the launcher.
  aclScalar* scalar(Number);
  aclIntArray* integers(const Shape&);
  aclTensorList* list_of(const Tensor&);

  // Calls an aclnn operator. Each Tensor is passed as an aclTensor, or as null if it is absent.
  template <class Prepare, class Run, class... Arguments>
  void call(Prepare prepare, Run run, const Arguments&... arguments) {
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    require(prepare(pass(arguments)..., &size, &executor));
    const Scope scope(*this);
    void* const memory = take(size);
    if (context_) return require(run(memory, size, executor, context_->stream));
    // Running frees an executor. CANN documents these two calls for one that will not run. The
    // first refuses an executor that came from CANN's cache, which must be freed all the same.
    (void)aclSetAclOpExecutorRepeatable(executor);
    require(aclDestroyAclOpExecutor(executor));
  }

 private:
  template <class T>
  auto pass(const T& argument) {
    if constexpr (std::is_base_of_v<Tensor, T>) {
      return tensor_of(argument);
    } else {
      return argument;
    }
  }
  aclTensor* tensor_of(const Tensor&);

  template <class T, class Destroy>
  T* keep(T* object, Destroy destroy) {
    if (!object) fail(OPYARD_DEVICE_ERROR, "aclnn could not describe an argument");
    kept_.emplace_back(object, destroy);
    return object;
  }

  const Context* context_;
  Workspace workspace_;
  size_t most_taken_ = 0;
  std::vector<std::shared_ptr<void>> kept_;
};

template <class Op, void (*steps)(const Op&, Launcher&)>
constexpr Kernel kernel_of_steps() {
  return {[](const void* op, const Context& context) {
            Launcher launcher(&context);
            steps(*static_cast<const Op*>(op), launcher);
          },
          [](const void* op) {
            // aclnn plans for the current device, and an operator's first argument is a tensor.
            const DeviceGuard<Runtime> guard(static_cast<const Tensor*>(op)->device.index);
            Launcher launcher(nullptr);
            steps(*static_cast<const Op*>(op), launcher);
            return launcher.workspace_size();
          }};
}

}  // namespace opyard::ascend

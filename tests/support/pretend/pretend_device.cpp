// The part of the pretend device that PyTorch only takes from C++. pretend_device.py describes it.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_coalesced_native.h>
#include <ATen/ops/_indices_native.h>
#include <ATen/ops/_nnz_native.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/_sparse_coo_tensor_with_dims_and_tensors_native.h>
#include <ATen/ops/_sparse_coo_tensor_with_dims_native.h>
#include <ATen/ops/_values_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/clone_native.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/copy_sparse_to_sparse_native.h>
#include <ATen/ops/dense_dim_native.h>
#include <ATen/ops/empty_like_native.h>
#include <ATen/ops/empty_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/indices_native.h>
#include <ATen/ops/is_coalesced_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/sparse_dim_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/values_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <atomic>

using at::Tensor;
using c10::Device;
using c10::IntArrayRef;
using std::optional;

constexpr auto KIND = c10::DeviceType::PrivateUse1;
constexpr int DEVICES = 2, RANDOM_BYTES = 5056;

// Python reads and sets this through ctypes.
struct Shared {
  std::atomic<int64_t> visible, limit, to_device, to_host, used[DEVICES];
  uint8_t random[DEVICES][RANDOM_BYTES];
} pretend_shared;

extern "C" void pretend_overwrite(c10::StorageImpl* storage) {
  storage->release_data_and_set_meta_custom_data_ptr_error_msg_(
      "accessing tensor output of CUDAGraphs that has been overwritten by a subsequent run");
}

namespace {

thread_local c10::DeviceIndex current = 0;
thread_local bool is_computing = false;  // its copies stand for no transfer

struct Guard : c10::impl::NoOpDeviceGuardImpl<KIND> {
  Device getDevice() const override { return {KIND, current}; }
  void setDevice(Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(Device device) const noexcept override {
    if (device.has_index()) current = device.index();
  }
  Device exchangeDevice(Device device) const override {
    Device before = getDevice();
    setDevice(device);
    return before;
  }
  c10::Stream getStream(Device device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  c10::DeviceIndex deviceCount() const noexcept override { return DEVICES; }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
  void synchronizeDevice(c10::DeviceIndex) const override {}
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return pretend_shared.visible > 0; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};
const bool has_hooks = (at::RegisterPrivateUse1HooksInterface(new Hooks), true);

struct Block {
  std::vector<char> bytes;
  int device;
};

void release(void* context) {
  auto* block = static_cast<Block*>(context);
  pretend_shared.used[block->device] -= block->bytes.size();
  delete block;
}

struct Memory : at::Allocator {
  at::DataPtr allocate(size_t size) override {
    TORCH_CHECK(current < pretend_shared.visible, "This process has no pretend:", int(current));
    TORCH_CHECK_WITH(OutOfMemoryError,
                     pretend_shared.used[current] + int64_t(size) <= pretend_shared.limit,
                     "pretend:", int(current), " is out of memory");
    auto* block = new Block{std::vector<char>(size), current};
    pretend_shared.used[current] += size;
    return {block->bytes.data(), block, &release, {KIND, current}};
  }
  void copy_data(void* to, const void* from, size_t size) const override { memcpy(to, from, size); }
} memory;
REGISTER_ALLOCATOR(KIND, &memory)

const c10::DispatchKeySet KEYS(c10::DispatchKey::PrivateUse1);

Tensor empty(IntArrayRef size, optional<at::ScalarType> type, optional<at::Layout>,
             optional<Device> device, optional<bool>, optional<at::MemoryFormat> format) {
  c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, &memory, KEYS, c10::dtype_or_default(type), format);
}

Tensor empty_strided(IntArrayRef size, IntArrayRef strides, optional<at::ScalarType> type,
                     optional<at::Layout>, optional<Device> device, optional<bool>) {
  c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, strides, &memory, KEYS,
                                           c10::dtype_or_default(type));
}

Tensor seen_from_cpu(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  auto options = tensor.options().device(at::kCPU);
  auto seen = at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), options);
  seen._set_conj(tensor.is_conj());
  seen._set_neg(tensor.is_neg());
  return seen;
}

Tensor copy(const Tensor& from, const Tensor& to, bool) {
  if (!is_computing && from.is_cpu()) pretend_shared.to_device += to.nbytes();
  if (!is_computing && to.is_cpu()) pretend_shared.to_host += from.nbytes();
  if (to.numel()) seen_from_cpu(to).copy_(seen_from_cpu(from));
  return to;
}

const Tensor& resize(const Tensor& tensor, IntArrayRef size, optional<at::MemoryFormat> format) {
  if (tensor.sizes() != size) {
    tensor.set_(empty(size, tensor.scalar_type(), {}, tensor.device(), {}, format));
  }
  return tensor;
}

Tensor resize_and_copy(const Tensor& from, const Tensor& to) {
  return copy(from, resize(to, from.sizes(), {}), false);
}

// As between the CPU and CUDA, `parameter.data = other` may change the device.
bool may_replace_data(const Tensor& tensor, const Tensor& other) {
  return tensor.layout() == other.layout() && !tensor.is_meta() && !other.is_meta();
}

// The one device of an operation. Like CUDA, it takes only scalars and indices from the CPU.
Device device_of(c10::ArrayRef<c10::IValue> arguments) {
  std::vector<Tensor> tensors;
  for (const auto& each : arguments) {
    if (each.isTensor()) tensors.push_back(each.toTensor());
    if (each.isTensorList()) for (Tensor one : each.toTensorList()) tensors.push_back(one);
  }
  optional<Device> found;
  for (const auto& each : tensors) {
    if (!each.defined() || (each.is_cpu() && each.dim() == 0)) continue;
    TORCH_CHECK(!found || *found == each.device(), "Expected all tensors to be on the same device",
                ", but found ", *found, " and ", each.device());
    found = each.device();
  }
  return found.value_or(Device(KIND, current));
}

void swap_random_state(int device) {
  auto generator = at::detail::getDefaultCPUGenerator();
  auto own = at::from_blob(pretend_shared.random[device], {RANDOM_BYTES}, at::kByte);
  auto other = generator.get_state();
  generator.set_state(own);
  own.copy_(other);
}

void compute(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  Device device = device_of(torch::jit::last(*stack, op.schema().arguments().size()));
  TORCH_CHECK(!device.is_cpu(), "Expected all tensors to be on the same device");
  bool draws = op.hasTag(at::Tag::nondeterministic_seeded);
  bool was_computing = std::exchange(is_computing, true);
  if (draws) swap_random_state(device.index());
  auto restore = c10::make_scope_exit([&] {
    is_computing = was_computing;
    if (draws) swap_random_state(device.index());
  });
  at::native::cpu_fallback(op, stack);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<&compute>());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", &empty);
  m.impl("empty_strided", &empty_strided);
  m.impl("_copy_from", &copy);
  m.impl("_copy_from_and_resize", &resize_and_copy);
  m.impl("resize_", &resize);
  m.impl("as_strided", &at::native::as_strided_tensorimpl);
  m.impl("view", &at::native::view);
  m.impl("unfold", &at::native::unfold);
  m.impl("_reshape_alias", &at::native::_reshape_alias);
  m.impl("set_.source_Storage", static_cast<Tensor& (*)(Tensor&, at::Storage)>(&at::native::set_));
  m.impl("set_.source_Storage_storage_offset", &at::native::set_storage_cpu_);
  m.impl("set_.source_Tensor", &at::native::set_tensor_);
  m.impl("_has_compatible_shallow_copy_type", &may_replace_data);
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  m.impl("_has_compatible_shallow_copy_type", &may_replace_data);
}

// Sparse tensors can be made, moved and taken apart.
TORCH_LIBRARY_IMPL(aten, SparsePrivateUse1, m) {
  using namespace at::native;
  m.impl("_sparse_coo_tensor_with_dims", &new_with_dims_sparse);
  m.impl("_sparse_coo_tensor_with_dims_and_tensors", &new_with_dims_and_tensor_sparse_symint);
  m.impl("empty.memory_format", &empty_sparse_symint);
  m.impl("empty_like", &empty_like_sparse_coo);
  m.impl("clone", &clone_sparse);
  m.impl("copy_", &copy_sparse_wrapper_);
  m.impl("copy_sparse_to_sparse_", &copy_sparse_);
  m.impl("_indices", &_indices_sparse);
  m.impl("_values", &_values_sparse);
  m.impl("indices", &indices_sparse);
  m.impl("values", &values_sparse);
  m.impl("_nnz", &_nnz_sparse);
  m.impl("sparse_dim", &sparse_dim_sparse);
  m.impl("dense_dim", &dense_dim_sparse);
  m.impl("is_coalesced", &is_coalesced_sparse);
  m.impl("_coalesced_", &_coalesced_sparse_);
}

}  // namespace

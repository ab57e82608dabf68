#include "engine/nn/cpu/matmul.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include <array>
#include <map>
#include <utility>

#include "engine/nn/model_shape.h"

#ifdef MILLRACE_HAS_ONEDNN
#include <dnnl.hpp>
#endif

namespace millrace {
namespace {

/// c[m, n] = a[m, k] · b[k, n], or with `outer`, c[m, n] += a[k, m]ᵀ · b[k, n].
struct Product {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  bool outer;
  std::int64_t groups;

  // The distances between the matrices' rows.
  std::int64_t a_stride() const { return groups * (outer ? m : k); }
  std::int64_t b_stride() const { return outer ? groups * n : n; }
  std::int64_t c_stride() const { return outer ? n : groups * n; }
  std::array<std::int64_t, 2> a_strides() const {
    return {outer ? 1 : a_stride(), outer ? a_stride() : 1};
  }

  auto operator<=>(const Product&) const = default;
};

// Both libraries take their inputs as pointers to non-const, and do not write to them.
void* as_input(const float* data) {
  return const_cast<float*>(data);
}

void run_libtorch(const Product& p, const float* a, const float* b, float* c) {
  at::from_blob(c, {p.m, p.n}, {p.c_stride(), 1}, at::kFloat)
      .addmm_(at::from_blob(as_input(a), {p.m, p.k}, p.a_strides(), at::kFloat),
              at::from_blob(as_input(b), {p.k, p.n}, {p.b_stride(), 1}, at::kFloat),
              p.outer ? 1 : 0);
}

#ifdef MILLRACE_HAS_ONEDNN
/// oneDNN's code for one shape of product, generated on first use by each thread.
class Kernel {
 public:
  explicit Kernel(const Product& p) {
    const auto describe = [](std::int64_t rows, std::int64_t columns,
                             std::array<std::int64_t, 2> strides) {
      return dnnl::memory::desc({rows, columns}, dnnl::memory::data_type::f32,
                                dnnl::memory::dims{strides[0], strides[1]});
    };
    static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    if (p.outer) {
      dnnl::post_ops after;
      after.append_sum();
      attributes.set_post_ops(after);
    }
    const dnnl::matmul::primitive_desc plan(engine, describe(p.m, p.k, p.a_strides()),
                                            describe(p.k, p.n, {p.b_stride(), 1}),
                                            describe(p.m, p.n, {p.c_stride(), 1}), attributes);
    matmul_ = dnnl::matmul(plan);
    stream_ = dnnl::stream(engine);
    arguments_ = {{DNNL_ARG_SRC, {plan.src_desc(), engine, nullptr}},
                  {DNNL_ARG_WEIGHTS, {plan.weights_desc(), engine, nullptr}},
                  {DNNL_ARG_DST, {plan.dst_desc(), engine, nullptr}},
                  {DNNL_ARG_SCRATCHPAD, {plan.scratchpad_desc(), engine}}};
  }

  void run(const float* a, const float* b, float* c) {
    arguments_[DNNL_ARG_SRC].set_data_handle(as_input(a));
    arguments_[DNNL_ARG_WEIGHTS].set_data_handle(as_input(b));
    arguments_[DNNL_ARG_DST].set_data_handle(c);
    matmul_.execute(stream_, arguments_);
    stream_.wait();
  }

 private:
  dnnl::matmul matmul_;
  dnnl::stream stream_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

void run_onednn(const Product& p, const float* a, const float* b, float* c) {
  if (std::cmp_equal(p.outer ? p.k : p.m, kTileRows)) {
    thread_local std::map<Product, Kernel> kernels;
    kernels.try_emplace(p, p).first->second.run(a, b, c);
    return;
  }
  // A batch's last tile has a new height each time, which is not worth generating code for.
  dnnl::error::wrap_c_api(dnnl_sgemm(p.outer ? 'T' : 'N', 'N', p.m, p.n, p.k, 1, a, p.a_stride(), b,
                                     p.b_stride(), p.outer ? 1 : 0, c, p.c_stride()),
                          "oneDNN could not multiply two matrices");
}
#endif

void run([[maybe_unused]] MatrixLibrary library, const Product& p, const float* a, const float* b,
         float* c) {
#ifdef MILLRACE_HAS_ONEDNN
  if (library == MatrixLibrary::kOneDnn) {
    run_onednn(p, a, b, c);
    return;
  }
#endif
  run_libtorch(p, a, b, c);
}

}  // namespace

void multiply_tile(MatrixLibrary library, TileShape shape, const float* x, const float* weight,
                   float* out) {
  run(library,
      {.m = shape.rows,
       .n = shape.outputs,
       .k = shape.inputs,
       .outer = false,
       .groups = shape.groups},
      x, weight, out);
}

void add_outer_products(MatrixLibrary library, TileShape shape, const float* x, const float* y,
                        float* sum) {
  run(library,
      {.m = shape.inputs,
       .n = shape.outputs,
       .k = shape.rows,
       .outer = true,
       .groups = shape.groups},
      x, y, sum);
}

}  // namespace millrace

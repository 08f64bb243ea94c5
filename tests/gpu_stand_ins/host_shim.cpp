// Runs kernels.cu on the CPU: CUDA's qualifiers are defined away, and a loop plays the grid.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>

#define __global__
#define __device__
using std::max;
using std::min;

struct Index {
    unsigned x, y;
};
static Index blockIdx, blockDim, threadIdx;

#include "kernels.cu"

// Parameters arrive as one buffer, each at its natural alignment, as cuLaunchKernel takes them.
template <typename T>
static T take(const char* buffer, size_t size, size_t& offset) {
    offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T);
    T value{};
    if (offset + sizeof(T) <= size) std::memcpy(&value, buffer + offset, sizeof(T));
    offset += sizeof(T);
    return value;
}

template <typename... Parameters>
static bool run(void (*kernel)(Parameters...), const unsigned* shape, const char* buffer,
                size_t size) {
    size_t offset = 0;
    const std::tuple<Parameters...> arguments{take<Parameters>(buffer, size, offset)...};
    if (offset != size) return false;
    blockDim = {shape[2], shape[3]};
    for (blockIdx.y = 0; blockIdx.y < shape[1]; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < shape[0]; ++blockIdx.x)
            for (threadIdx.y = 0; threadIdx.y < blockDim.y; ++threadIdx.y)
                for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x)
                    std::apply(kernel, arguments);
    return true;
}

// `shape` is the grid's x and y, then the block's. False means parameters of the wrong size.
#define EXPORT(kernel)                                                                        \
    extern "C" bool launch_##kernel(const unsigned* shape, const char* buffer, size_t size) { \
        return run(kernel, shape, buffer, size);                                              \
    }

EXPORT(shrink)
EXPORT(rectify)
EXPORT(normalise)
EXPORT(gradients)
EXPORT(sum_rows)
EXPORT(weigh_edges)
EXPORT(centre_edges)
EXPORT(correlate)
EXPORT(to_grey)
EXPORT(halve)
EXPORT(sample_grey)
EXPORT(sum_grey_rows)
EXPORT(remove_mean)

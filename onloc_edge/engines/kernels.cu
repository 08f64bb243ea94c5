// The GPU's share of the work on pictures. Tests run this same file on the CPU, so it uses
// no shared memory, barriers, textures or half types.

// ---- The model's input: geometry/rectify.py. Each thread writes one pixel. ----

// The structs match the dtypes in cuda_views.py. Every field is four bytes, so nothing is padded.
struct Normalisation {
    float gain_rgb[3], offset_rgb[3];
};

struct View {
    float camera_from_sample[9];
    float fx_px, fy_px, cx_px, cy_px;
    float distortion[8];
    // The widest angle off the axis for a fisheye, and its tangent for a pinhole.
    float lens_limit;
    float fill_bgr[3];
    int fisheye, width_px, height_px, supersampling;
};

static __device__ inline int thread_col() { return blockIdx.x * blockDim.x + threadIdx.x; }
static __device__ inline int thread_row() { return blockIdx.y * blockDim.y + threadIdx.y; }

// Camera.project: false where the camera does not see the ray.
static __device__ inline bool project(const View& view, float forward, float right, float down,
                                      float& x_px, float& y_px) {
    const float* k = view.distortion;
    const float sideways = sqrtf(right * right + down * down);
    float x, y;
    if (view.fisheye) {
        const float angle = atan2f(sideways, forward), a2 = angle * angle;
        if (angle > view.lens_limit) return false;
        const float radius = angle * (1 + a2 * (k[0] + a2 * (k[1] + a2 * (k[2] + a2 * k[3]))));
        const float gain = radius / fmaxf(sideways, 1e-12f);
        x = right * gain;
        y = down * gain;
    } else {
        if (!(sideways < forward * view.lens_limit)) return false;
        const float u = right / forward, v = down / forward;
        const float r2 = u * u + v * v, cross = 2 * u * v;
        const float gain = (1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))) /
                           (1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7])));
        x = u * gain + k[2] * cross + k[3] * (r2 + 2 * u * u);
        y = v * gain + k[2] * (r2 + 2 * v * v) + k[3] * cross;
    }
    x_px = x * view.fx_px + view.cx_px;
    y_px = y * view.fy_px + view.cy_px;
    // Written so that a NaN counts as unseen.
    return x_px >= 0 && x_px <= view.width_px - 1 && y_px >= 0 && y_px <= view.height_px - 1;
}

static __device__ inline void add_bilinear(const unsigned char* __restrict__ frame_bgr,
                                           const View& view, float x_px, float y_px,
                                           float* sum_bgr) {
    const int left = (int)x_px, top = (int)y_px;
    const float across = x_px - left, down = y_px - top;
    const unsigned char* upper = frame_bgr + 3 * (top * view.width_px + left);
    const unsigned char* lower = top + 1 < view.height_px ? upper + 3 * view.width_px : upper;
    const int next = left + 1 < view.width_px ? 3 : 0;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
        const float above = upper[c] + across * (upper[c + next] - upper[c]);
        const float below = lower[c] + across * (lower[c + next] - lower[c]);
        sum_bgr[c] += above + down * (below - above);
    }
}

static __device__ inline void store_normalised(float* __restrict__ planes_rgb, int side_px,
                                               int row, int col, const float* bgr,
                                               const Normalisation& normalisation) {
#pragma unroll
    for (int c = 0; c < 3; ++c) {
        planes_rgb[(c * side_px + row) * side_px + col] =
            bgr[2 - c] * normalisation.gain_rgb[c] + normalisation.offset_rgb[c];
    }
}

// Averages factor x factor blocks of the frame into a picture of cols x rows.
extern "C" __global__ void shrink(const unsigned char* __restrict__ frame_bgr,
                                  unsigned char* __restrict__ small_bgr, int frame_cols,
                                  int factor, int cols, int rows) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    int sum_bgr[3] = {0, 0, 0};
    for (int line = 0; line < factor; ++line) {
        const unsigned char* pixel = frame_bgr + 3 * factor * (row * frame_cols + col);
        pixel += 3 * line * frame_cols;
        for (int step = 0; step < factor; ++step, pixel += 3) {
#pragma unroll
            for (int c = 0; c < 3; ++c) sum_bgr[c] += pixel[c];
        }
    }
    const int count = factor * factor;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
        small_bgr[3 * (row * cols + col) + c] = (sum_bgr[c] + count / 2) / count;
    }
}

// Undistorts, lays on the ground, supersamples and normalises, into the model's input.
extern "C" __global__ void rectify(const unsigned char* __restrict__ frame_bgr,
                                   float* __restrict__ planes_rgb, int side_px, View view,
                                   Normalisation normalisation) {
    const int col = thread_col(), row = thread_row();
    if (col >= side_px || row >= side_px) return;
    const float* m = view.camera_from_sample;
    const int samples = view.supersampling;
    float bgr[3] = {0, 0, 0};
    for (int v = row * samples; v < (row + 1) * samples; ++v) {
        for (int u = col * samples; u < (col + 1) * samples; ++u) {
            float x_px, y_px;
            if (project(view, m[0] * u + (m[1] * v + m[2]), m[3] * u + (m[4] * v + m[5]),
                        m[6] * u + (m[7] * v + m[8]), x_px, y_px)) {
                add_bilinear(frame_bgr, view, x_px, y_px, bgr);
            } else {
#pragma unroll
                for (int c = 0; c < 3; ++c) bgr[c] += view.fill_bgr[c];
            }
        }
    }
#pragma unroll
    for (int c = 0; c < 3; ++c) bgr[c] /= samples * samples;
    store_normalised(planes_rgb, side_px, row, col, bgr, normalisation);
}

// Turns a picture that is already the model's size into its input.
extern "C" __global__ void normalise(const unsigned char* __restrict__ patch_bgr,
                                     float* __restrict__ planes_rgb, int side_px,
                                     Normalisation normalisation) {
    const int col = thread_col(), row = thread_row();
    if (col >= side_px || row >= side_px) return;
    const unsigned char* pixel = patch_bgr + 3 * (row * side_px + col);
    const float bgr[3] = {(float)pixel[0], (float)pixel[1], (float)pixel[2]};
    store_normalised(planes_rgb, side_px, row, col, bgr, normalisation);
}

// ---- Every frame: imaging/pyramid.py, with OpenCV's own rounding ----

// OpenCV's default border, for an index less than `count` outside.
static __device__ inline int reflected(int index, int count) {
    return index < 0 ? -index : index < count ? index : 2 * count - 2 - index;
}

extern "C" __global__ void to_grey(const unsigned char* __restrict__ frame_bgr,
                                   unsigned char* __restrict__ grey, int cols, int rows) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    const unsigned char* pixel = frame_bgr + 3 * (row * cols + col);
    // The luma weights of BT.601, in 15 bits.
    grey[row * cols + col] = (3735 * pixel[0] + 19235 * pixel[1] + 9798 * pixel[2] + 16384) >> 15;
}

// Every other pixel, after a binomial filter of five.
extern "C" __global__ void halve(const unsigned char* __restrict__ large, int large_cols,
                                 int large_rows, unsigned char* __restrict__ small, int cols,
                                 int rows) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    const int weights[5] = {1, 4, 6, 4, 1};
    int sum = 0;
#pragma unroll
    for (int y = 0; y < 5; ++y) {
        const unsigned char* line = large + reflected(2 * row + y - 2, large_rows) * large_cols;
#pragma unroll
        for (int x = 0; x < 5; ++x) {
            sum += weights[y] * weights[x] * line[reflected(2 * col + x - 2, large_cols)];
        }
    }
    small[row * cols + col] = (sum + 128) >> 8;
}

// Bilinear, with the level's edge repeated beyond it.
extern "C" __global__ void sample_grey(const unsigned char* __restrict__ level, int level_cols,
                                       int level_rows, const float* __restrict__ source_xy,
                                       unsigned char* __restrict__ grey, int cols, int rows) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    const float* at = source_xy + 2 * (row * cols + col);
    // fmaxf turns a NaN into 0.
    const float x_px = fminf(fmaxf(at[0], 0), level_cols - 1);
    const float y_px = fminf(fmaxf(at[1], 0), level_rows - 1);
    const int left = (int)x_px, top = (int)y_px, right = min(left + 1, level_cols - 1);
    const unsigned char* upper = level + top * level_cols;
    const unsigned char* lower = level + min(top + 1, level_rows - 1) * level_cols;
    const float above = upper[left] + (x_px - left) * (upper[right] - upper[left]);
    const float below = lower[left] + (x_px - left) * (lower[right] - lower[left]);
    grey[row * cols + col] = (int)(above + (y_px - top) * (below - above) + 0.5f);
}

extern "C" __global__ void sum_grey_rows(const unsigned char* __restrict__ grey,
                                         unsigned short* __restrict__ sums, int cols, int rows,
                                         int radius_px) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    int sum = 0;
    for (int x = col - radius_px; x <= col + radius_px; ++x) {
        sum += grey[row * cols + reflected(x, cols)];
    }
    sums[row * cols + col] = sum;
}

// `pictures` holds the grey levels, and then gets their detail.
extern "C" __global__ void remove_mean(unsigned char* pictures,
                                       const unsigned short* __restrict__ row_sums, int cols,
                                       int rows, int radius_px) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    const int area = (2 * radius_px + 1) * (2 * radius_px + 1);
    int sum = area / 2;
    for (int y = row - radius_px; y <= row + radius_px; ++y) {
        sum += row_sums[reflected(y, rows) * cols + col];
    }
    const int detail = pictures[row * cols + col] - sum / area + 128;
    pictures[(rows + row) * cols + col] = min(max(detail, 0), 255);
}

// ---- Registration: imaging/orientation.py and imaging/correlate.py ----

// Four channels of one pixel, read in one instruction.
struct alignas(16) Quad {
    float a, b, c, d;
};

// orientation.py's constants. The check against the CPU fails if the two drift apart.
constexpr int CONTEXT_RADIUS_PX = 7;
constexpr float NOISE_ENERGY = 100, NOISE_VARIANCE = 4, BRIGHTNESS_WEIGHT = 0.3f;
constexpr float CONTEXT_AREA = (2 * CONTEXT_RADIUS_PX + 1) * (2 * CONTEXT_RADIUS_PX + 1);
// Matches _SHIFTS_PER_THREAD in cuda_blocks.py.
constexpr int SHIFTS_PER_THREAD = 4;

// The sum over the context's length of the `count` values that lie `step` apart from `first`.
static __device__ inline Quad context_sum(const Quad* __restrict__ first, int step, int index,
                                          int count, bool square_last) {
    Quad sum = {0, 0, 0, 0};
#pragma unroll
    for (int offset = -CONTEXT_RADIUS_PX; offset <= CONTEXT_RADIUS_PX; ++offset) {
        const Quad value = first[reflected(index + offset, count) * step];
        sum.a += value.a;
        sum.b += value.b;
        sum.c += value.c;
        sum.d += square_last ? value.d * value.d : value.d;
    }
    return sum;
}

// Sobel's gradients across and down, their energy, and the grey level.
extern "C" __global__ void gradients(const unsigned char* __restrict__ grey,
                                     Quad* __restrict__ edges, int cols, int rows) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    const unsigned char* above = grey + reflected(row - 1, rows) * cols;
    const unsigned char* here = grey + row * cols;
    const unsigned char* below = grey + reflected(row + 1, rows) * cols;
    const int left = reflected(col - 1, cols), right = reflected(col + 1, cols);
    const float across = above[right] + 2 * here[right] + below[right] -
                         (above[left] + 2 * here[left] + below[left]);
    const float down = below[left] + 2 * below[col] + below[right] -
                       (above[left] + 2 * above[col] + above[right]);
    edges[row * cols + col] = {across, down, across * across + down * down, (float)here[col]};
}

// The first half of a box filter. Its reader sums the columns.
extern "C" __global__ void sum_rows(const Quad* __restrict__ values, Quad* __restrict__ sums,
                                    int cols, int rows, int square_last) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    sums[row * cols + col] = context_sum(values + row * cols, 1, col, cols, square_last);
}

// In place: `gradients` become the doubled angle, the edge's strength and the local brightness.
extern "C" __global__ void weigh_edges(Quad* __restrict__ edges, const Quad* __restrict__ row_sums,
                                       int cols, int rows) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    const Quad edge = edges[row * cols + col];
    const Quad sum = context_sum(row_sums + col, cols, row, rows, false);
    const float weight = 1 / (edge.c + 0.5f * sum.c / CONTEXT_AREA + NOISE_ENERGY);
    edges[row * cols + col] = {(edge.a * edge.a - edge.b * edge.b) * weight,
                               2 * edge.a * edge.b * weight, edge.c * weight,
                               edge.d - sum.d / CONTEXT_AREA};
}

// In place: removes the local means, and blanks what touches an invalid pixel. `picture` holds the
// grey levels and then the mask.
extern "C" __global__ void centre_edges(Quad* __restrict__ edges, const Quad* __restrict__ row_sums,
                                        const unsigned char* __restrict__ picture, int cols,
                                        int rows) {
    const int col = thread_col(), row = thread_row();
    if (col >= cols || row >= rows) return;
    const unsigned char* valid = picture + rows * cols;
    bool inside = true;
    for (int y = max(row - 1, 0); y <= min(row + 1, rows - 1); ++y) {
        for (int x = max(col - 1, 0); x <= min(col + 1, cols - 1); ++x) {
            inside &= valid[y * cols + x] != 0;
        }
    }
    Quad centred = {0, 0, 0, 0};
    if (inside) {
        const Quad edge = edges[row * cols + col];
        const Quad sum = context_sum(row_sums + col, cols, row, rows, false);
        centred = {edge.a - sum.a / CONTEXT_AREA, edge.b - sum.b / CONTEXT_AREA,
                   edge.c - sum.c / CONTEXT_AREA,
                   BRIGHTNESS_WEIGHT * edge.d / sqrtf(sum.d / CONTEXT_AREA + NOISE_VARIANCE)};
    }
    edges[row * cols + col] = centred;
}

// Each block's sum of products with the map, at every shift. A thread takes a few shifts below one
// another, which share its loads from the map; a warp shares its loads from the view.
extern "C" __global__ void correlate(const Quad* __restrict__ view, const Quad* __restrict__ map,
                                     const int* __restrict__ corners_row_col,
                                     float* __restrict__ scores, int blocks, int view_cols,
                                     int side_px, int shifts) {
    const int block = thread_row(), shift_col = thread_col() % shifts;
    const int first_owned = thread_col() / shifts * SHIFTS_PER_THREAD;
    if (block >= blocks || first_owned >= shifts) return;
    // The last group overlaps the one before it, so that it stays inside the map.
    const int first = min(first_owned, shifts - SHIFTS_PER_THREAD);
    const int top = corners_row_col[2 * block], left = corners_row_col[2 * block + 1];
    const int map_cols = view_cols + shifts - 1;
    view += top * view_cols + left;
    map += (top + first) * map_cols + left + shift_col;

    float sums[SHIFTS_PER_THREAD] = {};
    for (int y = 0; y < side_px + SHIFTS_PER_THREAD - 1; ++y, map += map_cols) {
        for (int x = 0; x < side_px; ++x) {
            const Quad m = map[x];
#pragma unroll
            for (int k = 0; k < SHIFTS_PER_THREAD; ++k) {
                if (y < k || y - k >= side_px) continue;
                const Quad v = view[(y - k) * view_cols + x];
                sums[k] += m.a * v.a + m.b * v.b + m.c * v.c + m.d * v.d;
            }
        }
    }
#pragma unroll
    for (int k = 0; k < SHIFTS_PER_THREAD; ++k) {
        if (first + k < first_owned) continue;
        scores[(block * shifts + first + k) * shifts + shift_col] = sums[k];
    }
}

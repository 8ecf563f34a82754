// Re-references a parent's pulses to each child's centre, then filters them down to the kept ones.
//
// The filter is a real banded matrix along pulses, so it vectorizes along frequency with nothing
// transposed. Work moves in strips of three cache lines, and the rotated copy stays in cache.
#pragma once

namespace torchsar::TORCHSAR_ISA {

constexpr int kGroup = 4;  // output rows that share each load of an input row
constexpr int kStripVectors = 3;

template <class T>
constexpr int kStrip = 192 / sizeof(Complex<T>);

// Each step of a phasor rounds, so it starts afresh after this many strips.
constexpr int kPanelStrips = 32;

// The matrix, or its transpose, as dense blocks of kGroup output rows.
template <class T>
struct Band {
  struct Group {
    int64_t begin, end;  // input rows
    size_t offset;       // into `weights`, which holds [end - begin, kGroup]
  };
  std::vector<Group> groups;
  std::vector<T> weights;

  explicit Band(const Decimate<T>& job) {
    const auto [pulses, taps] = job.weights.size;
    const int64_t* first = job.first.data;
    const int64_t outputs = job.adjoint ? pulses : job.children.size[2];
    for (int64_t row = 0; row < outputs; row += kGroup) {
      const int64_t last = std::min(row + kGroup, outputs) - 1;
      Group group{0, 0, weights.size()};
      if (job.adjoint) {
        group.begin = first[row], group.end = first[last] + taps;
      } else {
        group.begin = std::upper_bound(first, first + pulses, row - taps) - first;
        group.end = std::upper_bound(first, first + pulses, last) - first;
      }
      groups.push_back(group);
      weights.resize(weights.size() + (group.end - group.begin) * kGroup);
      T* block = weights.data() + group.offset;
      for (int64_t in = group.begin; in < group.end; ++in, block += kGroup)
        for (int64_t out = row; out <= last; ++out) {
          const int64_t p = job.adjoint ? out : in, tap = (job.adjoint ? in : out) - first[p];
          if (tap >= 0 && tap < taps) block[out - row] = job.weights(p, tap);
        }
    }
  }

  // Writes one strip of a group's rows. `inputs` holds strips from the group's first input row.
  TORCHSAR_INLINE void apply(int64_t index, const T* inputs, T* const (&outputs)[kGroup]) const {
    const Group& group = groups[index];
    for (int column = 0; column < 2 * kStrip<T>; column += kStripVectors * kLanes<T>) {
      Vector<T> sums[kGroup][kStripVectors] = {};
      const T *weight = weights.data() + group.offset, *in = inputs + column;
      for (int64_t i = group.begin; i < group.end; ++i, weight += kGroup, in += 2 * kStrip<T>)
#pragma GCC unroll 4
        for (int row = 0; row < kGroup; ++row)
#pragma GCC unroll 4
          for (int v = 0; v < kStripVectors; ++v)
            sums[row][v] += weight[row] * load(in + v * kLanes<T>);
#pragma GCC unroll 4
      for (int row = 0; row < kGroup; ++row)
#pragma GCC unroll 4
        for (int v = 0; v < kStripVectors; ++v)
          store(outputs[row] + column + v * kLanes<T>, sums[row][v]);
    }
  }
};

// The phase ramps of a run of pulses, which advance one strip at a time.
template <class T>
class Ramps {
 public:
  explicit Ramps(int64_t pulses) : values_(pulses * kStrip<T>), steps_(pulses) {}

  void start(const Decimate<T>& job, int64_t child, int64_t begin, int64_t end, int64_t column) {
    const double scale = job.adjoint ? -2 : 2;
    const double *phase = &job.phase(child, begin), *slope = &job.slope(child, begin);
    Complex<T>*values = values_, *steps = steps_;
#pragma omp simd
    for (int64_t i = 0; i < end - begin; ++i) steps[i] = phasor<T>(scale * kStrip<T> * slope[i]);
    for (int64_t i = 0; i < end - begin; ++i, values += kStrip<T>) {
      const T gain = job.gain ? job.gain(job.parent(child), job.order(begin + i)) : 1;
      const double step = scale * slope[i], origin = scale * phase[i] + column * step;
#pragma omp simd
      for (int n = 0; n < kStrip<T>; ++n) values[n] = phasor<T>(origin + n * step) * gain;
    }
  }

  // Multiplies one strip by the ramp of the run's i-th pulse, and advances that ramp.
  template <bool Add>
  TORCHSAR_INLINE void turn(int64_t i, const T* from, T* to) {
    T* ramp = reals<T>(values_ + i * kStrip<T>);
    const Complex<T> step = steps_[i];
#pragma GCC unroll 12
    for (int n = 0; n < 2 * kStrip<T>; n += kLanes<T>) {
      const Vector<T> z = load(ramp + n), jz = times_j<T>(z),
                      product = multiply(load(from + n), z, jz);
      store(to + n, Add ? load(to + n) + product : product);
      store(ramp + n, step.re * z + step.im * jz);
    }
  }

 private:
  Scratch<Complex<T>> values_, steps_;
};

// One thread's share: runs of groups by panels of columns.
template <class T>
class Decimator {
 public:
  Decimator(const Decimate<T>& job, const Band<T>& band, int64_t most_rows)
      : job_(job), band_(band), ramps_(most_rows), inputs_(most_rows * kReals) {}

  void run(int64_t layer, int64_t child, int64_t first_group, int64_t end_group, int64_t panel) {
    const int64_t columns = job_.parents.size[3], column = panel * kPanelStrips * kStrip<T>;
    const int64_t end = std::min(columns, column + kPanelStrips * kStrip<T>);
    layer_ = layer, child_ = child, first_group_ = first_group, end_group_ = end_group;
    begin_ = band_.groups[first_group].begin, end_ = band_.groups[end_group - 1].end;
    if (job_.adjoint) {
      const int64_t end_pulse = std::min(end_group * kGroup, job_.parents.size[2]);
      ramps_.start(job_, child, first_group * kGroup, end_pulse, column);
    } else {
      ramps_.start(job_, child, begin_, end_, column);
    }
    for (int64_t n = column; n < end; n += kStrip<T>) {
      const size_t bytes = std::min<int64_t>(kStrip<T>, columns - n) * sizeof(Complex<T>);
      job_.adjoint ? expand(n, bytes) : reduce(n, bytes);
    }
  }

 private:
  static constexpr int kReals = 2 * kStrip<T>;
  static constexpr size_t kBytes = kReals * sizeof(T);

  static TORCHSAR_INLINE void prefetch_next(const T* strip) {
    for (size_t byte = kBytes; byte < 2 * kBytes; byte += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(strip) + byte + 63, 0, 2);
  }

  // A row's last strip may be short; it then passes through `spare_`.
  void reduce(int64_t column, size_t bytes) {
    const Complex<T>* parent = &job_.parents(layer_, job_.parent(child_), 0, column);
    for (int64_t p = begin_; p < end_; ++p) {
      auto* from = reinterpret_cast<const T*>(parent + job_.order(p) * job_.parents.stride[2]);
      prefetch_next(from);
      if (bytes < kBytes) from = static_cast<T*>(std::memcpy(spare_[kGroup], from, bytes));
      ramps_.template turn<false>(p - begin_, from, inputs_ + (p - begin_) * kReals);
    }
    for (int64_t group = first_group_; group < end_group_; ++group) {
      const int64_t rows = std::min<int64_t>(kGroup, job_.children.size[2] - group * kGroup);
      T *targets[kGroup] = {}, *outputs[kGroup];
      for (int row = 0; row < kGroup; ++row) {
        if (row < rows)
          targets[row] = reals(&job_.children(layer_, child_, group * kGroup + row, column));
        outputs[row] = row < rows && bytes == kBytes ? targets[row] : spare_[row];
      }
      band_.apply(group, inputs_ + (band_.groups[group].begin - begin_) * kReals, outputs);
      if (bytes < kBytes)
        for (int row = 0; row < rows; ++row) std::memcpy(targets[row], spare_[row], bytes);
    }
  }

  void expand(int64_t column, size_t bytes) {
    for (int64_t row = begin_; row < end_; ++row) {
      const T* from = reals(&job_.children(layer_, child_, row, column));
      prefetch_next(from);
      if (bytes < kBytes) from = static_cast<T*>(std::memcpy(spare_[kGroup], from, bytes));
      std::memcpy(inputs_ + (row - begin_) * kReals, from, kBytes);
    }
    for (int64_t group = first_group_; group < end_group_; ++group) {
      band_.apply(group, inputs_ + (band_.groups[group].begin - begin_) * kReals,
                  {spare_[0], spare_[1], spare_[2], spare_[3]});
      const int64_t rows = std::min<int64_t>(kGroup, job_.parents.size[2] - group * kGroup);
      for (int row = 0; row < rows; ++row) {
        const int64_t p = group * kGroup + row;
        T* target = reals(&job_.parents(layer_, job_.parent(child_), job_.order(p), column));
        T* to =
            bytes < kBytes ? static_cast<T*>(std::memcpy(spare_[kGroup], target, bytes)) : target;
        prefetch_next(target);
        ramps_.template turn<true>(p - first_group_ * kGroup, spare_[row], to);
        if (bytes < kBytes) std::memcpy(target, to, bytes);
      }
    }
  }

  const Decimate<T>& job_;
  const Band<T>& band_;
  Ramps<T> ramps_;
  Scratch<T> inputs_;
  alignas(64) T spare_[kGroup + 1][kReals] = {};
  int64_t layer_, child_, first_group_, end_group_, begin_, end_;
};

template <class T>
void run(const Decimate<T>& job) {
  const auto [layers, children, kept, columns] = job.children.size;
  const int64_t pulses = job.parents.size[2], taps = job.weights.size[1];
  const Band<T> band(job);
  const int64_t groups = band.groups.size();

  // Forward runs overlap by the filter's length, so they are several times longer than it.
  const int64_t runs = job.adjoint ? ceil_div(pulses, 96) : ceil_div(kept, 6 * taps);
  const int64_t run_groups = ceil_div(groups, runs);
  int64_t most_rows = run_groups * kGroup;
  for (int64_t g = 0; g < groups; g += run_groups)
    most_rows = std::max(
        most_rows, band.groups[std::min(g + run_groups, groups) - 1].end - band.groups[g].begin);

  // In the adjoint, siblings add to the same parent, so one thread takes them all.
  std::vector<int64_t> families;
  for (int64_t child = 0; child < children; ++child)
    if (!job.adjoint || child == 0 || job.parent(child) != job.parent(child - 1))
      families.push_back(child);
  const int64_t count = families.size(), panels = ceil_div(columns, kPanelStrips * kStrip<T>);
  families.push_back(children);

#pragma omp parallel if (layers * children * pulses * columns > kParallelWork)
  {
    Decimator<T> worker(job, band, most_rows);
#pragma omp for collapse(4) schedule(dynamic) nowait
    for (int64_t layer = 0; layer < layers; ++layer)
      for (int64_t g = 0; g < groups; g += run_groups)
        for (int64_t panel = 0; panel < panels; ++panel)
          for (int64_t family = 0; family < count; ++family)
            for (int64_t child = families[family]; child < families[family + 1]; ++child)
              worker.run(layer, child, g, std::min(g + run_groups, groups), panel);
  }
}

}  // namespace torchsar::TORCHSAR_ISA

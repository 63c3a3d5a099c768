// Replaces the DC and Nyquist planes of [batch, rows, columns, bins] half spectra by their
// Hermitian parts, (Z[k] + conj Z[-k]) / 2, which cuFFT's inverse assumes.
// The generated code defines Element.

struct Arguments {
    Element* spectra;
    u64 rows, columns, bins;
    // 2 if the last bin is the Nyquist one, or else 1.
    u64 planes;
    // batch * rows * columns * planes.
    u64 count;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a, Guard guard) {
    enter(guard);
    const u64 threads = u64(gridDim.x) * THREADS;
    for (u64 flat = u64(blockIdx.x) * THREADS + threadIdx.x; flat < a.count; flat += threads) {
        const u64 line = flat / a.planes, bin = flat % a.planes * (a.bins - 1);
        const u64 column = line % a.columns, row = line / a.columns % a.rows;
        const u64 corner = line - row * a.columns - column;
        const u64 mirror =
            corner + (a.rows - row) % a.rows * a.columns + (a.columns - column) % a.columns;
        if (mirror < line) continue;

        Element* const here = a.spectra + line * a.bins + bin;
        Element* const there = a.spectra + mirror * a.bins + bin;
        const Element z = *here, w = *there;
        const Element mean = {z.re / 2 + w.re / 2, mirror == line ? 0 : z.im / 2 - w.im / 2};
        *there = {mean.re, -mean.im};
        *here = mean;
    }
}

// The record in which kernels report a failed check.
//
// Each position of each check has a key, and the fault with the least key is the one to keep. Every
// word of the record holds the complement of a key above one byte of its index, so taking the
// greatest word by word keeps one whole fault, in whatever order they come. Zeros mean none.
struct Fault {
    u64 words[sizeof(i64)];
    // In host memory, so that a run without a fault need copy nothing back.
    volatile u32* raised;
};

__device__ __noinline__ void report(Fault* fault, u64 key, i64 index) {
    const u64 rank = ~key << 8;
    if (*static_cast<volatile u64*>(fault->words) > (rank | 0xff)) return;
    *fault->raised = 1;
#pragma unroll 1
    for (int i = 0; i < sizeof(i64); ++i) atomicMax(fault->words + i, rank | (index >> 8 * i & 0xff));
}

// Whether a check has failed whose key is less than this. There is no record before the first check.
DEVICE bool has_failed_before(const Fault* fault, u64 key) {
    return fault && *static_cast<const volatile u64*>(fault->words) > (~key << 8 | 0xff);
}

//! What a workload is, and its numbers, which are those of `benches/peers/workloads/workload.py`.

use dualcast::*;

type Loss = Box<dyn Fn(&[Array], &[Array]) -> Result<Array> + Send + Sync>;

/// A scalar loss over arrays. The job is its value and its gradient in `params`.
pub struct Workload {
    pub loss: Loss,
    pub params: Vec<Array>,
    pub data: Vec<Array>,
    /// Whether the job goes on to a step of descent with momentum, from rest.
    pub trains: bool,
}

impl Workload {
    pub fn new(
        loss: impl Fn(&[Array], &[Array]) -> Result<Array> + Send + Sync + 'static,
        params: impl Into<Vec<Array>>,
        data: impl Into<Vec<Array>>,
    ) -> Self {
        Self { loss: Box::new(loss), params: params.into(), data: data.into(), trains: false }
    }

    /// The same workload, with its inputs ready on `device`.
    pub fn on(self, device: &Device) -> Result<Self> {
        let (params, data) = (self.params, self.data).to(device);
        wait(&(params.clone(), data.clone()))?;
        Ok(Self { params, data, ..self })
    }
}

/// Makes a workload at its size for a GPU, or else for the CPU.
pub type Make = fn(bool) -> Workload;

/// Row-major values in [−1, 1) from a 32-bit hash of the index.
pub fn noise(salt: u32, shape: impl AsRef<[usize]>) -> Array {
    let value = |index: usize| {
        let mut hash = (index as u32).wrapping_add(salt.wrapping_mul(0x9E37_79B9));
        hash = (hash ^ hash >> 16).wrapping_mul(0x85EB_CA6B);
        hash = (hash ^ hash >> 13).wrapping_mul(0xC2B2_AE35);
        ((hash ^ hash >> 16) >> 8) as f32 / (1 << 23) as f32 - 1.0
    };
    Array::new((0..shape.as_ref().iter().product()).map(value).collect::<Vec<_>>(), shape)
}

/// `len` indices below `count`.
pub fn classes(salt: u32, len: usize, count: usize) -> Array {
    ((noise(salt, [len]).cast(DType::F64) + 1.0) * (count as f64 / 2.0)).floor().cast(DType::I64)
}

/// The size for a GPU, or else for the CPU.
pub fn pick(gpu: bool, large: usize, small: usize) -> usize {
    if gpu { large } else { small }
}

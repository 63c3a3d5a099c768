//! cuSOLVER's functions, and its handles.

use super::{LETTERS, float_number};
use crate::backend::cuda::load::library::{Status, Toolkits, Verdict, functions};
use crate::dtype::DType;
use crate::error::Result;

functions!(
    /// These take each array with its type. A call ends with its workspaces on the device and on the
    /// host, and its status. A query ends with the sizes of those workspaces.
    Generic {
        cusolverDnCreate(&mut usize);
        cusolverDnCreateParams(&mut usize);
        cusolverDnCreateSyevjInfo(&mut usize);
        cusolverDnCreateGesvdjInfo(&mut usize);
        cusolverDnSetStream(usize, usize);
        cusolverDnXpotrf(usize, usize, i32, i64, i32, usize, i64, i32, usize, usize, *mut u8, usize, usize);
        cusolverDnXpotrf_bufferSize(usize, usize, i32, i64, i32, usize, i64, i32, &mut usize, &mut usize);
        cusolverDnXgetrf(usize, usize, i64, i64, i32, usize, i64, usize, i32, usize, usize, *mut u8, usize, usize);
        cusolverDnXgetrf_bufferSize(usize, usize, i64, i64, i32, usize, i64, i32, &mut usize, &mut usize);
        cusolverDnXgetrs(usize, usize, i32, i64, i64, i32, usize, i64, usize, i32, usize, i64, usize);
        cusolverDnXgeqrf(usize, usize, i64, i64, i32, usize, i64, i32, usize, i32, usize, usize, *mut u8, usize, usize);
        cusolverDnXgeqrf_bufferSize(usize, usize, i64, i64, i32, usize, i64, i32, usize, i32, &mut usize, &mut usize);
        cusolverDnXsyevd(usize, usize, i32, i32, i64, i32, usize, i64, i32, usize, i32, usize, usize, *mut u8, usize, usize);
        cusolverDnXsyevd_bufferSize(usize, usize, i32, i32, i64, i32, usize, i64, i32, usize, i32, &mut usize, &mut usize);
    }
);

functions!(
    /// `T` stands for the letter of a type. These count their workspace in elements.
    Typed {
        cusolverDnTpotrfBatched(usize, i32, i32, usize, i32, usize, i32);
        cusolverDnTorgqr(usize, i32, i32, i32, usize, i32, usize, usize, i32, usize);
        cusolverDnTorgqr_bufferSize(usize, i32, i32, i32, usize, i32, usize, &mut i32);
        cusolverDnTsyevjBatched(usize, i32, i32, i32, usize, i32, usize, usize, i32, usize, usize, i32);
        cusolverDnTsyevjBatched_bufferSize(usize, i32, i32, i32, usize, i32, usize, &mut i32, usize, i32);
        cusolverDnTgesvdj(usize, i32, i32, i32, i32, usize, i32, usize, usize, i32, usize, i32, usize, i32, usize, usize);
        cusolverDnTgesvdj_bufferSize(usize, i32, i32, i32, i32, usize, i32, usize, usize, i32, usize, i32, &mut i32, usize);
        cusolverDnTgesvdjBatched(usize, i32, i32, i32, usize, i32, usize, usize, i32, usize, i32, usize, i32, usize, usize, i32);
        cusolverDnTgesvdjBatched_bufferSize(usize, i32, i32, i32, usize, i32, usize, usize, i32, usize, i32, &mut i32, usize, i32);
    }
);

pub(super) struct Solver {
    pub generic: Generic,
    typed: Vec<Typed>,
    pub handle: usize,
    /// The default options: of the generic functions, of Jacobi's eigenvalues, and of his SVD.
    pub options: [usize; 3],
}

pub(super) fn check(status: Status) -> Result<()> {
    super::check("cuSOLVER", 2, status)
}

fn spelled(name: &str, letter: &str) -> String {
    let name = name.replacen('T', letter, 1);
    match letter {
        "C" | "Z" => name.replace("orgqr", "ungqr").replace("syevj", "heevj"),
        _ => name,
    }
}

impl Solver {
    pub fn load(toolkits: Toolkits) -> Result<Self> {
        let (generic, typed) = toolkits.load(("cuSOLVER", "cusolver", 1), |library| {
            let typed = |letter| Typed::of(library, |name| spelled(name, letter));
            let typed = LETTERS.into_iter().map(typed).collect::<Verdict<_>>()?;
            Ok((Generic::of(library, str::to_owned)?, typed))
        })?;
        let (mut handle, mut options) = (0, [0; 3]);
        // SAFETY: the context is current.
        unsafe {
            check((generic.cusolverDnCreate)(&mut handle))?;
            check((generic.cusolverDnCreateParams)(&mut options[0]))?;
            check((generic.cusolverDnCreateSyevjInfo)(&mut options[1]))?;
            check((generic.cusolverDnCreateGesvdjInfo)(&mut options[2]))?;
        }
        Ok(Self { generic, typed, handle, options })
    }

    pub fn typed(&self, dtype: DType) -> &Typed {
        &self.typed[float_number(dtype)]
    }
}

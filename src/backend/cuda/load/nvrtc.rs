//! Compiles CUDA text for one architecture: to machine code or, for a card that is newer than NVRTC,
//! to PTX that the driver finishes.

use std::ffi::{CString, c_char};

use super::library::{Library, Status, Toolkits, Verdict, functions};
use crate::error::{Result, ensure, error};

functions!(Nvrtc {
    nvrtcGetNumSupportedArchs(&mut i32);
    nvrtcGetSupportedArchs(*mut i32);
    nvrtcCreateProgram(&mut usize, *const c_char, *const c_char, i32, usize, usize);
    nvrtcCompileProgram(usize, i32, *const *const c_char);
    nvrtcDestroyProgram(&mut usize);
});

functions!(
    /// Fetches one of a program's products, whose name stands for `Image`.
    Product {
        nvrtcGetImageSize(usize, &mut usize);
        nvrtcGetImage(usize, *mut u8);
    }
);

pub(crate) struct Compiler {
    nvrtc: Nvrtc,
    log: Product,
    image: Product,
    options: Vec<CString>,
    /// Everything but the text that the code depends on.
    pub identity: String,
}

impl Compiler {
    /// `architecture` is 90 for `sm_90`.
    pub fn load(toolkits: Toolkits, architecture: i32) -> Result<Self> {
        let names = ("NVRTC", "nvrtc", "nvidia-cuda-nvrtc");
        let search = toolkits.search(names, "nvrtcVersion", |major| major);
        search.first(|library| Self::of(library, toolkits, architecture))
    }

    fn of(library: &Library, toolkits: Toolkits, architecture: i32) -> Verdict<Self> {
        type Version = unsafe extern "C" fn(&mut i32, &mut i32) -> Status;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the function has this type.
        unsafe { library.symbol::<Version>("nvrtcVersion")?(&mut major, &mut minor) };
        toolkits.admit([major, minor], major)?;
        let nvrtc = Nvrtc::of(library, str::to_owned)?;
        // SAFETY: the list has the length that NVRTC asked for.
        let known = unsafe {
            (nvrtc.nvrtcGetNumSupportedArchs)(&mut count);
            let mut known = vec![0; count as usize];
            (nvrtc.nvrtcGetSupportedArchs)(known.as_mut_ptr());
            known
        };
        let (target, image) = match known.into_iter().filter(|&own| own <= architecture).max() {
            Some(own) if own == architecture => (format!("sm_{own}"), "CUBIN"),
            Some(own) => (format!("compute_{own}"), "PTX"),
            None => {
                return Err(format!("is version {major}.{minor}, which lacks sm_{architecture}"));
            }
        };
        // Contraction would let an expression round differently in each kernel that holds it.
        let target = format!("--gpu-architecture={target}");
        let mut options = vec![&*target, "--fmad=false", "--std=c++17"];
        // It would keep each kernel a second time, in the driver's cache.
        options.extend((major >= 13).then_some("--no-cache"));
        let terminated = |&option: &&str| CString::new(option).expect("an option has no NUL");
        let product = |name| Product::of(library, |symbol| symbol.replace("Image", name));
        Ok(Self {
            nvrtc,
            log: product("ProgramLog")?,
            image: product(image)?,
            identity: format!("NVRTC {major}.{minor} {options:?}"),
            options: options.iter().map(terminated).collect(),
        })
    }

    /// What the driver loads for `text`.
    pub fn compile(&self, text: &str) -> Result<Vec<u8>> {
        let text = CString::new(text).map_err(|cause| error!(Backend, "bad text: {cause}"))?;
        let (options, mut program) = (Vec::from_iter(self.options.iter().map(|x| x.as_ptr())), 0);
        let Nvrtc { nvrtcCreateProgram: create, nvrtcCompileProgram: compile, .. } = self.nvrtc;
        // SAFETY: the strings outlive the calls, and the program is destroyed last.
        unsafe {
            check(create(&mut program, text.as_ptr(), c"dualcast.cu".as_ptr(), 0, 0, 0))?;
            let outcome = match check(compile(program, options.len() as i32, options.as_ptr())) {
                Ok(()) => self.image.fetch(program),
                Err(cause) => self.log.fetch(program).and_then(|log| {
                    let log = String::from_utf8_lossy(&log);
                    Err(error!(Backend, "{cause}\n{}", log.trim_end_matches(['\0', '\n'])))
                }),
            };
            (self.nvrtc.nvrtcDestroyProgram)(&mut program);
            outcome
        }
    }
}

fn check(status: Status) -> Result<()> {
    ensure!(status == 0, Backend, "NVRTC failed with status {status}");
    Ok(())
}

impl Product {
    /// # Safety
    /// The program is live.
    unsafe fn fetch(&self, program: usize) -> Result<Vec<u8>> {
        let mut length = 0;
        // SAFETY: the caller's promise, and the bytes have the length that NVRTC gave.
        unsafe {
            check((self.nvrtcGetImageSize)(program, &mut length))?;
            let mut bytes = vec![0; length];
            check((self.nvrtcGetImage)(program, bytes.as_mut_ptr()))?;
            Ok(bytes)
        }
    }
}

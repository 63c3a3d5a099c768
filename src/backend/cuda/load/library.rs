//! Finds NVIDIA's libraries at run time, and declares their functions.
//!
//! Handles and device addresses are `usize`s, and statuses plain integers, so a library of any version
//! returns valid values.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::error::Error as _;

use crate::error::{Error, ErrorKind, Result};

pub(crate) type Status = i32;

/// Why a file that was found cannot be used, as the end of a sentence about it.
pub(crate) type Verdict<T> = Result<T, String>;

/// Declares a struct of functions, each of which returns a [`Status`].
macro_rules! functions {
    ($(#[$doc:meta])* $Table:ident { $($name:ident($($argument:ty),*);)* }) => {
        $(#[$doc])*
        #[expect(non_snake_case, reason = "these are the library's names")]
        pub(crate) struct $Table {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> i32,)*
        }

        impl $Table {
            /// `spell` gives each function's symbol.
            pub fn of(
                library: &$crate::backend::cuda::load::library::Library,
                spell: impl Fn(&str) -> String,
            ) -> $crate::backend::cuda::load::library::Verdict<Self> {
                // SAFETY: each type is the one in NVIDIA's header.
                Ok(unsafe { Self { $($name: library.symbol(&spell(stringify!($name)))?,)* } })
            }
        }
    };
}
pub(crate) use functions;

pub(crate) struct Library(libloading::Library);

impl Library {
    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn symbol<F: Copy>(&self, name: &str) -> Verdict<F> {
        // SAFETY: the caller's promise. A library that is in use is never unloaded.
        unsafe { self.0.get(name).map(|symbol| *symbol).map_err(|_| format!("lacks {name}")) }
    }

    /// The path of the file that has this symbol.
    #[cfg(target_os = "linux")]
    fn path(&self, symbol: &str) -> Option<String> {
        // SAFETY: only the symbol's address is used, and `dladdr` gives a C string if it succeeds.
        unsafe {
            let mut place: libc::Dl_info = std::mem::zeroed();
            let is_found = libc::dladdr(self.symbol(symbol).ok()?, &mut place) != 0;
            is_found.then(|| std::ffi::CStr::from_ptr(place.dli_fname).to_string_lossy().into())
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn path(&self, _: &str) -> Option<String> {
        None
    }
}

/// What to look for, and what to tell a user who lacks it.
pub(crate) struct Search<'a> {
    pub name: &'a str,
    /// The best come first.
    pub files: Vec<String>,
    /// One that every version has.
    pub symbol: &'a str,
    pub remedy: String,
}

impl Search<'_> {
    /// What `accept` makes of the first file that it does not refuse.
    pub fn first<T>(&self, accept: impl Fn(&Library) -> Verdict<T>) -> Result<T> {
        let mut refusals = Vec::new();
        for file in &self.files {
            // SAFETY: loading NVIDIA's libraries has no conditions.
            let refusal = match unsafe { libloading::Library::new(file) }.map(Library) {
                Ok(library) => match accept(&library) {
                    Ok(accepted) => return Ok((std::mem::forget(library), accepted).1),
                    Err(why) => {
                        format!("{} {why}", library.path(self.symbol).as_ref().unwrap_or(file))
                    }
                },
                // The loader's message starts with the file that it did not find.
                Err(error) => match error.source().map(ToString::to_string) {
                    Some(why) if cfg!(unix) && !why.starts_with(file) => {
                        format!("{file} does not load ({why})")
                    }
                    _ => continue,
                },
            };
            if !refusals.contains(&refusal) {
                refusals.push(refusal);
            }
        }
        let Self { name, files, remedy, .. } = self;
        let problem = match &refusals[..] {
            [] => format!("{name} ({}) was not found", files[0]),
            _ => format!("{name} cannot be used, since {}", refusals.join(", and ")),
        };
        Err(Error::new(ErrorKind::Unavailable, format!("{problem}: {remedy}")))
    }
}

/// The versions of the CUDA toolkit that a card and its driver can use: from 12 up to this.
#[derive(Clone, Copy)]
pub(crate) struct Toolkits(i32);

impl Toolkits {
    /// A driver runs nothing of a later major version, and CUDA 13 dropped the cards before Turing.
    pub fn new(driver_version: i32, architecture: i32) -> Self {
        Self(if architecture < 75 { 12 } else { driver_version / 1000 })
    }

    /// For the library `stem`, whose files' names have `number` of a toolkit's major version.
    pub fn search<'a>(
        self,
        (name, stem, package): (&'a str, &str, &str),
        symbol: &'a str,
        number: impl Fn(i32) -> i32,
    ) -> Search<'a> {
        let file = |major| file_name(stem, number(major), cfg!(windows));
        // Those that are too new are tried last, so that the error can name them.
        let mut files: Vec<String> = (12..=self.0).rev().map(file).collect();
        files.push(format!("{DLL_PREFIX}{stem}{DLL_SUFFIX}"));
        files.extend((self.0 + 1..=13).map(file));
        let (newest, path) = (self.0, if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" });
        let suffix = if newest == 12 { "-cu12" } else { "" };
        let remedy = format!(
            "install the toolkit of CUDA {newest}, or run `pip install {package}{suffix}`, and put \
             the folder that holds the library first in {path}"
        );
        Search { name, files, symbol, remedy }
    }

    /// Refuses a library of this `version`, which is of the toolkit `major`, if that does not suit.
    pub fn admit(self, version: [i32; 2], major: i32) -> Verdict<()> {
        let found = format!("is version {}.{}, of CUDA {major}", version[0], version[1]);
        match major {
            ..12 => Err(format!("{found}, and CUDA 12 is the oldest that serves")),
            _ if major > self.0 => {
                Err(format!("{found}, and this card and driver take CUDA {} at most", self.0))
            }
            _ => Ok(()),
        }
    }

    /// The tables that `make` finds in cuBLAS, cuFFT or cuSOLVER, whose own major version is `lag`
    /// behind the toolkit's.
    pub fn load<T>(
        self,
        (name, stem, lag): (&str, &str, i32),
        make: impl Fn(&Library) -> Verdict<T>,
    ) -> Result<T> {
        let (symbol, package) = (format!("{stem}GetProperty"), format!("nvidia-{stem}"));
        self.search((name, stem, &package), &symbol, |major| major - lag).first(|library| {
            let mut version = [0; 2];
            // SAFETY: the function has this type, and properties 0 and 1 are the version.
            unsafe {
                let get: unsafe extern "C" fn(i32, &mut i32) -> Status = library.symbol(&symbol)?;
                (0..).zip(&mut version).for_each(|(property, part)| _ = get(property, part));
            }
            self.admit(version, version[0] + lag)?;
            make(library)
        })
    }
}

fn file_name(stem: &str, number: i32, is_windows: bool) -> String {
    match (is_windows, stem) {
        (true, "nvrtc") => format!("nvrtc64_{number}0_0.dll"),
        (true, _) => format!("{stem}64_{number}.dll"),
        (false, _) => format!("lib{stem}.so.{number}"),
    }
}

#[cfg(test)]
mod tests {
    use super::file_name;

    #[test]
    fn windows_has_the_names_that_the_toolkits_install() {
        assert_eq!(file_name("nvrtc", 12, true), "nvrtc64_120_0.dll");
        assert_eq!(file_name("nvrtc", 13, true), "nvrtc64_130_0.dll");
        assert_eq!(file_name("cufft", 11, true), "cufft64_11.dll");
    }
}

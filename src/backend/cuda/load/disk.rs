//! Keeps compiled kernels between processes. Whatever goes wrong here only costs a compilation.
//!
//! An entry is a file named by the hash of its key. It holds a checksum of that name and the
//! contents, then the contents. It appears by renaming, so no reader sees half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

const LIMIT_BYTES: u64 = 1 << 30;

/// Listing a full folder takes longer than a compilation, so it is trimmed about once for each such share
/// of its limit that is written. Checksums draw the lots, which needs no count across processes.
const TRIMS: u64 = 64;

/// Ends the name of each file of ours, finished or not. No other file is ever removed.
const SUFFIX: &str = ".dualcast-kernel";

pub(crate) struct DiskCache {
    folder: PathBuf,
    limit: u64,
}

impl DiskCache {
    /// The cache in `DUALCAST_CACHE_DIR`, or else in the user's cache folder, if there is one.
    pub fn for_user() -> Option<Self> {
        let chosen = std::env::var_os("DUALCAST_CACHE_DIR").filter(|folder| !folder.is_empty());
        let folder =
            chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("dualcast")));
        Some(Self { folder: folder?, limit: LIMIT_BYTES })
    }

    pub fn get(&self, key: &[&str]) -> Option<Vec<u8>> {
        let name = file_name(key);
        let path = self.folder.join(&name);
        let file = fs::read(&path).ok()?;
        let (stored, contents) = file.split_first_chunk()?;
        if *stored != checksum(&name, contents) {
            return None;
        }
        // Marks the entry as recently used.
        let _ =
            File::options().write(true).open(path).and_then(|f| f.set_modified(SystemTime::now()));
        Some(contents.to_vec())
    }

    pub fn put(&self, key: &[&str], contents: &[u8]) -> io::Result<()> {
        let name = file_name(key);
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;
        let checksum = checksum(&name, contents);
        file.write_all(&checksum)?;
        file.write_all(contents)?;
        file.persist(self.folder.join(name))?;
        let lot = bytemuck::pod_read_unaligned::<u64>(&checksum[..8]) % (self.limit / TRIMS);
        if lot < contents.len() as u64 { self.trim() } else { Ok(()) }
    }

    /// Removes the least recently used entries until the rest fit the limit.
    fn trim(&self) -> io::Result<()> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok().filter(|e| e.file_name().to_string_lossy().ends_with(SUFFIX))?;
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?.filter_map(describe).collect();
        entries.sort_unstable();
        let mut kept = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            kept += bytes;
            if kept > self.limit {
                // Another process may have removed it already.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

fn file_name(key: &[&str]) -> String {
    let digits = hash(key.iter().map(|part| part.as_bytes())).map(|byte| format!("{byte:02x}"));
    digits.concat() + SUFFIX
}

fn checksum(name: &str, contents: &[u8]) -> [u8; 32] {
    hash([name.as_bytes(), contents])
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn cache(limit: u64) -> (tempfile::TempDir, DiskCache) {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("cache");
        (root, DiskCache { folder, limit })
    }

    #[test]
    fn an_entry_is_found_by_its_own_key_only() {
        let (_root, cache) = cache(1000);
        cache.put(&["ab", "c"], b"code").unwrap();
        assert_eq!(cache.get(&["ab", "c"]).unwrap(), b"code");
        assert_eq!(cache.get(&["a", "bc"]), None);
    }

    #[test]
    fn a_damaged_entry_is_a_miss_and_can_be_replaced() {
        let (_root, cache) = cache(1000);
        cache.put(&["other"], b"else").unwrap();
        cache.put(&["key"], b"code").unwrap();
        let path = cache.folder.join(file_name(&["key"]));
        let whole = fs::read(&path).unwrap();
        let changed = [&whole[..35], b"x"].concat();
        let misplaced = fs::read(cache.folder.join(file_name(&["other"]))).unwrap();
        for damaged in [&[][..], &whole[..10], &whole[..34], &changed, &misplaced] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get(&["key"]), None);
        }
        cache.put(&["key"], b"code").unwrap();
        assert_eq!(cache.get(&["key"]).unwrap(), b"code");
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_an_empty_cache() {
        let (_root, cache) = cache(1000);
        fs::write(&cache.folder, "a file is in the way").unwrap();
        assert!(cache.put(&["key"], b"code").is_err());
        assert_eq!(cache.get(&["key"]), None);
    }

    #[test]
    fn trimming_drops_the_least_recently_used_and_spares_other_files() {
        let (_root, mut cache) = cache(1000);
        for (age, key) in [(300, "a"), (200, "b"), (100, "c")] {
            cache.put(&[key], &[0; 100]).unwrap();
            let file = File::options().write(true).open(cache.folder.join(file_name(&[key])));
            file.unwrap().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        fs::write(cache.folder.join("notes.txt"), [0; 1000]).unwrap();
        cache.get(&["a"]).unwrap();
        cache.limit = 2 * (32 + 100);
        cache.trim().unwrap();
        assert_eq!(["a", "b", "c"].map(|key| cache.get(&[key]).is_some()), [true, false, true]);
        assert!(cache.folder.join("notes.txt").exists());
    }

    #[test]
    fn a_folder_stays_near_its_limit_though_few_writes_trim_it() {
        let (_root, cache) = cache(256_000);
        let mut counts = Vec::new();
        for key in 0..600 {
            cache.put(&[&key.to_string()], &[0; 1000 - 32]).unwrap();
            counts.push(fs::read_dir(&cache.folder).unwrap().count());
        }
        assert!(counts[300..].iter().all(|count| (256..300).contains(count)), "{counts:?}");
        assert!(counts[300..].iter().filter(|&&count| count == 256).count() < 150);
    }

    #[test]
    fn readers_see_whole_entries_while_others_write() {
        let (_root, cache) = cache(1 << 20);
        cache.put(&["key"], &[0; 20_000]).unwrap();
        std::thread::scope(|scope| {
            for writer in 1..=4 {
                let cache = &cache;
                scope.spawn(move || {
                    for _ in 0..10 {
                        cache.put(&["key"], &[writer; 20_000]).unwrap();
                        let found = cache.get(&["key"]).unwrap();
                        assert_eq!(found, [found[0]; 20_000]);
                    }
                });
            }
        });
    }
}

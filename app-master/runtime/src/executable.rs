//! This process's own executable: what tells it from another, and where its code lies.

use std::io;

use stokehold_protocol::Hasher;

/// Neither generic nor inlined, so it has exactly one address.
#[inline(never)]
fn anchor() -> usize {
    std::hint::black_box(anchor as fn() -> usize as usize)
}

/// The loader moves an executable as one piece, so this names the same code in every process of it.
pub fn code_offset(address: usize) -> isize {
    address.wrapping_sub(anchor()) as isize
}

/// The reverse of [`code_offset`]. `None` if the address lies outside the executable's code.
pub fn code_address(offset: isize) -> Option<usize> {
    Some(anchor().wrapping_add_signed(offset)).filter(|&address| image::holds_code_at(address))
}

/// Equal in two processes only if they run the same executable: the linker's build id, or else the file's SHA-256.
pub fn executable_identity() -> io::Result<String> {
    let mut hasher = Hasher::default();
    match image::build_id() {
        Some(id) => hasher.update(id),
        None => hasher.update(&std::fs::read(std::env::current_exe()?)?),
    }
    Ok(hasher.finish().hex())
}

#[cfg(target_os = "linux")]
mod image {
    use std::ffi::{c_int, c_void};
    use std::ops::Range;
    use std::sync::LazyLock;

    use elf::endian::NativeEndian;
    use elf::file::Class;
    use elf::note::{Note, NoteIterator};

    /// The loaded object that holds the anchor.
    #[derive(Default)]
    struct Image {
        code: Vec<Range<usize>>,
        build_id: Option<Vec<u8>>,
    }

    static IMAGE: LazyLock<Image> = LazyLock::new(|| {
        let mut image = Image::default();
        // SAFETY: `visit` expects a pointer to an `Image`, and this one outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut image).cast()) };
        image
    });

    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, image: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `image` is the pointer given above.
        let (info, image) = unsafe { (&*info, &mut *image.cast::<Image>()) };
        // SAFETY: the description points at that many program headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let segments = |kind, flag| {
            headers.iter().filter(move |header| header.p_type == kind && header.p_flags & flag != 0).map(|header| {
                let start = (info.dlpi_addr as usize).wrapping_add(header.p_vaddr as usize);
                start..start + header.p_memsz as usize
            })
        };
        if !segments(libc::PT_LOAD, libc::PF_X).any(|code| code.contains(&super::anchor())) {
            return 0;
        }
        image.code = segments(libc::PT_LOAD, libc::PF_X).collect();
        image.build_id = segments(libc::PT_NOTE, libc::PF_R).find_map(|notes| {
            segments(libc::PT_LOAD, libc::PF_R).find(|load| load.start <= notes.start && notes.end <= load.end)?;
            // SAFETY: the notes lie inside a readable, loaded segment, as just checked.
            find_build_id(unsafe { std::slice::from_raw_parts(notes.start as *const u8, notes.len()) })
        });
        1
    }

    fn find_build_id(notes: &[u8]) -> Option<Vec<u8>> {
        // A note's header is the same in both classes.
        NoteIterator::new(NativeEndian, Class::ELF64, 4, notes).find_map(|note| match note {
            Note::GnuBuildId(id) => Some(id.0.to_vec()),
            _ => None,
        })
    }

    pub fn holds_code_at(address: usize) -> bool {
        IMAGE.code.iter().any(|code| code.contains(&address))
    }

    pub fn build_id() -> Option<&'static [u8]> {
        IMAGE.build_id.as_deref()
    }
}

/// Elsewhere the loader tells only which object an address belongs to.
#[cfg(not(target_os = "linux"))]
mod image {
    fn object_at(address: usize) -> Option<usize> {
        let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: `dladdr` accepts any address, and has filled `info` when it returns non-zero.
        unsafe { (libc::dladdr(address as _, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase as usize) }
    }

    pub fn holds_code_at(address: usize) -> bool {
        object_at(address).is_some_and(|object| Some(object) == object_at(super::anchor()))
    }

    pub fn build_id() -> Option<&'static [u8]> {
        None
    }
}

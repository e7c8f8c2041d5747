//! What must hold of each parser, whatever the input. A property panics if it does not.
//!
//! Most use their input twice: as a file, which must give a sound result or an error, and as a source of values
//! to write a correct file from, which must give those values back.

mod cgroup;
mod kubernetes;
mod names;
mod process;
mod written;

use arbitrary::{Arbitrary, Unstructured};

pub type Property = fn(&[u8]);

/// Each name is also a folder of `seeds/`.
pub const ALL: &[(&str, Property)] = &[
    ("accept", written::accept),
    ("basic-auth", written::basic_auth),
    ("cgroup-form", names::cgroup_form),
    ("cgroup-keyed", cgroup::keyed),
    ("config", written::config),
    ("dmem", cgroup::dmem),
    ("limits", process::limits),
    ("log-link", names::log_link),
    ("maps", process::maps),
    ("mountinfo", process::mountinfo),
    ("pod", kubernetes::pod),
    ("printable", names::printable_text),
    ("quantity", kubernetes::quantity),
    ("size", written::size),
    ("status", process::status),
    ("trace", written::trace),
    ("web-config", written::web_config),
];

/// Values drawn from the input; zeros and empty lists once it is used up.
fn draw<'a, T: Arbitrary<'a>>(input: &'a [u8]) -> T {
    T::arbitrary(&mut Unstructured::new(input)).expect("these types can be made from any bytes")
}

fn assert_safe_to_show(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?} holds a control character");
}

/// Writes the bytes that `special` picks as the kernel does in paths: `\040` for a space.
fn octal_escaped(bytes: &[u8], special: &[u8]) -> Vec<u8> {
    let escape = |byte: &u8| if special.contains(byte) { format!("\\{byte:03o}").into_bytes() } else { vec![*byte] };
    bytes.iter().flat_map(escape).collect()
}

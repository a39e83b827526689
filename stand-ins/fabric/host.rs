//! What the kernel shows of the NICs that the libfabric stand-in pretends to drive. Included like `../harness.rs`.

use std::io::ErrorKind;
use std::path::Path;

/// The settings of a host that has this provider.
pub(crate) fn with(provider: &'static str) -> Vec<(&'static str, &'static str)> {
    let (class, driver, devices): (_, _, &[_]) = match provider {
        "cxi" => ("cxi", "cxi_core", &["cxi0", "cxi1", "cxi2", "cxi3"]),
        "efa" => ("infiniband", "efa", &["rdmap1s0", "rdmap2s0", "rdmap3s0", "rdmap4s0"]),
        _ => ("infiniband", "hfi1", &["hfi1_0"]),
    };
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-ins/hosts").join(provider);
    for name in devices {
        let device = root.join(format!("class/{class}/{name}/device"));
        std::fs::create_dir_all(&device).unwrap();
        let made = std::os::unix::fs::symlink(format!("../../../bus/pci/drivers/{driver}"), device.join("driver"));
        assert!(made.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::AlreadyExists), "{made:?}");
    }
    vec![("STAND_IN_PROVIDER", provider), ("SYSFS_PATH", root.to_str().unwrap().to_owned().leak())]
}

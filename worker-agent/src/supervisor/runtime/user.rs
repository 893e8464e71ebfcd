//! A name for a pod's user. Kubernetes picks the id, and Hadoop's libraries refuse to start for one without a name.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Context;

use super::Setup;

/// The variables with which nss_wrapper, which Spark's official images hold, supplies a name that the image lacks.
pub fn name(setup: &Setup) -> anyhow::Result<Vec<(&'static str, OsString)>> {
    let scratch = &setup.env.scratch;
    let own = scratch.metadata()?;
    let (user, group) = (own.uid().to_string(), own.gid());
    let known = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    if !setup.in_pod || known.lines().any(|line| line.split(':').nth(2) == Some(&user)) {
        return Ok(Vec::new());
    }
    let folders = [&format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH), "/usr/lib64", "/usr/lib"];
    let mut places = folders.iter().map(|folder| Path::new(folder).join("libnss_wrapper.so"));
    let wrapper = places.find(|library| library.exists()).with_context(|| {
        format!("its image has no user with the id {user}, and Spark needs one; add `RUN useradd --uid {user} spark`")
    })?;
    let (users, groups) = (scratch.join("passwd"), scratch.join("group"));
    std::fs::write(&users, format!("spark:x:{user}:{group}::{}:/bin/false\n", scratch.display()))?;
    std::fs::write(&groups, format!("spark:x:{group}:\n"))?;
    let mut preload = wrapper.into_os_string();
    preload.extend(setup.variable("LD_PRELOAD").into_iter().flat_map(|others| [":".into(), others]));
    Ok(vec![("LD_PRELOAD", preload), ("NSS_WRAPPER_PASSWD", users.into()), ("NSS_WRAPPER_GROUP", groups.into())])
}

//! The driver of the runtime `spark`: Spark's own `spark-submit`, in client mode, with the adapter.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::io::Write as _;
use std::net::Ipv6Addr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use reqwest::Url;
use stokehold_protocol::spark::{self, Conf};
use stokehold_protocol::{Jvm, Scheme};

use super::installation::Installation;
use super::{Invocation, Setup, user};

/// Spark unpacks archives into the folders of executors only. This goes before the driver's command, to run as its
/// user.
const UNPACK: &str = r#"mkdir "$2" && case $1 in *.zip | *.jar) unzip -q "$1" -d "$2" ;; *) tar -xf "$1" -C "$2" ;; esac ||
  echo "stokehold: warning: cannot unpack $1 for the driver" >&2; shift 2; exec "$@""#;

/// Does for Spark 3.5 what `--load-spark-defaults` and `--driver-default-class-path` do in Spark 4. It takes the
/// properties file and the adapter. It runs as the program's user, because the application chooses the files it reads.
const WITH_DEFAULTS: &str = r#"properties=$1 adapter=$2; shift 2; command=("$@")
. "$SPARK_HOME/bin/load-spark-env.sh"
defaults=${SPARK_CONF_DIR:-$SPARK_HOME/conf}/spark-defaults.conf
if [[ -f $defaults ]]; then
  own=$(<"$properties") && site=$(<"$defaults") && printf '%s\n\n%s\n' "$site" "$own" >"$properties" || exit
fi
export SPARK_DIST_CLASSPATH=$adapter${SPARK_DIST_CLASSPATH:+:$SPARK_DIST_CLASSPATH}
exec "${command[@]}""#;

/// An executor's command comes from the adapter, and needs only to find Spark.
pub fn executor(setup: &Setup, words: Vec<OsString>) -> anyhow::Result<Invocation> {
    let mut env = user::name(setup)?;
    if let Some(installation) = Installation::find(setup) {
        env.extend(installation.variables(setup)?);
    }
    Ok(Invocation { words, env })
}

/// `words` are the program's file and its arguments.
pub fn driver(setup: &Setup, jvm: &Jvm, mut words: Vec<OsString>) -> anyhow::Result<Invocation> {
    let installation = Installation::require(setup)?;
    let is_spark_3 = installation.release().is_some_and(|release| release.major == 3);
    let mut conf = settings(setup, &jvm.conf, is_spark_3)?;
    let mut start = Vec::new();
    for (archive, folder) in archives(setup, &jvm.conf).map(|(_, archive, folder)| (archive, folder)) {
        start.extend(["sh".into(), "-c".into(), UNPACK.into(), "unpack".into(), archive.into(), folder.into()]);
    }
    if let Some(python) = own_python(setup, &jvm.conf) {
        conf.insert("spark.pyspark.driver.python".into(), python.display().to_string());
    }
    // In a file, because settings hold passwords and anybody can read a command line.
    let properties = setup.env.scratch.join("spark.properties");
    let mut file = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&properties)?;
    file.write_all(as_properties(&conf).as_bytes())?;

    let master = match setup.spec.max_executors {
        Some(0) => format!("local[{}]", setup.spec.resources.cpu.slots()),
        _ => format!("spark-stoke://{}", setup.env.url.trim_start_matches("http://")),
    };
    let adapter = setup.env.files.join(spark::ADAPTER);
    if is_spark_3 {
        start.extend(["bash", "-c", WITH_DEFAULTS, "spark-driver"].map(OsString::from));
        start.extend([&properties, &adapter].map(OsString::from));
    }
    start.push(installation.spark_submit().into());
    start.extend(["--master", &master, "--deploy-mode", "client"].map(OsString::from));
    start.extend((!is_spark_3).then(|| "--load-spark-defaults".into()));
    start.extend(["--properties-file".into(), properties.into()]);
    if !is_spark_3 {
        // Unlike `--driver-class-path`, this leaves `spark.driver.extraClassPath` to the user and the image.
        start.extend(["--driver-default-class-path".into(), adapter.into()]);
    }
    start.extend(jvm.main_class.iter().flat_map(|class| ["--class".into(), class.into()]));
    let program = setup.spec.command.first().and_then(|name| str::from_utf8(name.as_bytes()).ok());
    start.push(program.and_then(|name| uri(setup, name)).context("the application has no program")?.into());
    words.splice(..1, start);

    let mut env = user::name(setup)?;
    env.extend(installation.variables(setup)?);
    env.push(("SPARK_LOCAL_HOSTNAME", host_name(&setup.env.host).into()));
    if setup.variable("SPARK_LOCAL_DIRS").is_none() {
        env.push(("SPARK_LOCAL_DIRS", setup.env.scratch.clone().into()));
    }
    if setup.env.bind_ip().is_loopback() {
        // Spark's UI listens there too.
        env.push(("SPARK_LOCAL_IP", setup.env.host.clone().into()));
    }
    Ok(Invocation { words, env })
}

/// Spark refuses an IPv6 address without brackets.
fn host_name(host: &str) -> String {
    if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.to_owned() }
}

fn settings(setup: &Setup, given: &Conf, is_spark_3: bool) -> anyhow::Result<Conf> {
    let mut conf = given.clone();
    let mut defaults = vec![("spark.authenticate", "true"), ("spark.authenticate.secret", &setup.env.secret)];
    let is = |name: &str, word: &str| given.get(name).is_some_and(|value| value.trim().eq_ignore_ascii_case(word));
    // Spark 3.5 has no SSL for its RPC, and ignores that setting.
    let has_ssl = !is_spark_3 && is("spark.ssl.rpc.enabled", "true");
    let has_other_encryption = has_ssl || is("spark.authenticate.enableSaslEncryption", "true");
    // Spark refuses to encrypt without authentication.
    if !has_other_encryption && !is("spark.authenticate", "false") {
        // The first version of the key exchange is Spark's default only for the sake of old shuffle services.
        defaults.extend([("spark.network.crypto.enabled", "true"), ("spark.network.crypto.authEngineVersion", "2")]);
    }
    if !setup.in_pod {
        // Drivers share the node's ports.
        defaults.push(("spark.ui.port", "0"));
    }
    for (name, value) in defaults {
        conf.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }
    conf.insert("spark.driver.host".into(), host_name(&setup.env.host));
    conf.insert("spark.driver.bindAddress".into(), setup.env.bind_ip().to_string());
    for list in spark::FILE_LISTS {
        conf.remove(list);
        for (name, alias) in spark::entries(given, list) {
            let entry = match (alias, setup.file(name)) {
                // Outside YARN, Spark takes an alias only for an archive.
                (Some(alias), Some(file)) if list == spark::FILES && is_plain(alias) => {
                    let link = setup.env.files.join(alias);
                    let linked = if link == file { Ok(()) } else { std::fs::hard_link(file, &link) };
                    linked.with_context(|| format!("{list}: cannot give {name} the name {alias}"))?;
                    uri_of("file", &link).unwrap_or_else(|| alias.to_owned())
                }
                _ => {
                    let file = uri(setup, name).unwrap_or_else(|| name.to_owned());
                    alias.map_or(file.clone(), |alias| format!("{file}#{alias}"))
                }
            };
            spark::append(&mut conf, list, &entry);
        }
    }
    Ok(conf)
}

fn is_plain(alias: &str) -> bool {
    Path::new(alias).file_name().is_some_and(|name| name == alias)
}

/// The application's own archives: the name that each goes by, its file, and where the driver finds it unpacked.
fn archives<'a>(setup: &'a Setup, conf: &'a Conf) -> impl Iterator<Item = (&'a str, PathBuf, PathBuf)> {
    spark::entries(conf, spark::ARCHIVES).filter_map(|(name, alias)| {
        let alias = Some(alias.unwrap_or(name)).filter(|alias| is_plain(alias))?;
        let parent = if alias == name { &setup.env.scratch } else { &setup.env.files };
        Some((alias, setup.file(name)?, parent.join(alias)))
    })
}

/// How Spark is told of one of the application's files. It ships none that every container has as `local:`.
fn uri(setup: &Setup, name: &str) -> Option<String> {
    let local = setup.spec.urls.get(name).filter(|url| url.scheme() == Scheme::Local && url.file_name() == name);
    match local {
        Some(url) => uri_of("local", url.path().as_ref()),
        None => uri_of("file", &setup.file(name)?),
    }
}

fn uri_of(scheme: &str, path: &Path) -> Option<String> {
    let path = Url::from_file_path(std::path::absolute(path).ok()?).ok()?.path().to_owned();
    // Spark splits lists at commas, and Java's URIs refuse these others.
    let escaped = path.chars().map(|c| if ",[]|^".contains(c) { format!("%{:02X}", c as u8) } else { c.to_string() });
    Some(format!("{scheme}://{}", escaped.collect::<String>()))
}

/// The driver's Python, if the application brings it along: a file such as a pex, or one inside an archive.
/// Executors find it by the same relative path.
fn own_python(setup: &Setup, conf: &Conf) -> Option<PathBuf> {
    let setting = |name: &str| conf.get(name).map(OsString::from);
    let python = setting("spark.pyspark.driver.python").or_else(|| setting("spark.pyspark.python"));
    let python =
        python.or_else(|| setup.variable("PYSPARK_DRIVER_PYTHON")).or_else(|| setup.variable("PYSPARK_PYTHON"));
    let python = python.as_ref()?.to_str().filter(|python| python.contains('/'))?;
    let relative = python.trim_start_matches("./");
    let (top, inside) = relative.split_once('/').unwrap_or((relative, ""));
    let archive = archives(setup, conf).find(|(alias, ..)| *alias == top);
    archive.map(|(.., folder)| folder.join(inside)).or_else(|| setup.file(relative))
}

fn as_properties(conf: &Conf) -> String {
    let escape = |text: &str| {
        text.chars().fold(String::new(), |mut escaped, c| {
            match c {
                '\\' | '=' | ':' | '#' | '!' | ' ' | '\0'..='\x1f' => drop(write!(escaped, "\\u{:04x}", c as u32)),
                _ => escaped.push(c),
            }
            escaped
        })
    };
    conf.iter().map(|(name, value)| format!("{}={}\n", escape(name), escape(value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ipv6_address_gets_brackets() {
        let hosts = ["fd00::2", "[::1]", "10.0.0.2", "node-1"].map(host_name);
        assert_eq!(hosts, ["[fd00::2]", "[::1]", "10.0.0.2", "node-1"]);
    }

    #[test]
    fn a_value_cannot_start_another_setting() {
        let conf = Conf::from([("spark.a".into(), "é\\\nspark.b=1".into())]);
        assert_eq!(as_properties(&conf), "spark.a=é\\u005c\\u000aspark.b\\u003d1\n");
    }
}

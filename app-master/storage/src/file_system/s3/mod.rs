//! S3, and the stores that speak its protocol.
//!
//! S3 cannot rename, so a staged file is a multipart upload to its final key, which publishing completes. An upload's
//! id is kept in an object at the staged name, so that the driver can abort those of attempts that lost or died.

mod listings;
#[cfg(test)]
mod tests;
mod upload;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use object_store::signer::{Method, SignedUrlOptions, Signer};
use object_store::{ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use listings::{Connector, ODD, Uploads};
use upload::{Receipt, Upload};

use super::remote::{RangeReader, wait};
use super::{CLAIM, Entry, FileSystem, StagedFile, Version, changed, if_found};
use crate::parallel::map_in_parallel;

pub(super) struct S3(AmazonS3, Connector);

impl S3 {
    pub fn new(bucket: &str) -> io::Result<Self> {
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
        let endpoint = builder.get_config_value(&Setting::S3Endpoint).or(builder.get_config_value(&Setting::Endpoint));
        let plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
        let defaults = [
            ("AWS_ALLOW_HTTP", ClientConfigKey::AllowHttp, if plain { "true" } else { "false" }),
            // A download lasts as long as its task, so it is silence that must be limited.
            ("AWS_TIMEOUT", ClientConfigKey::Timeout, "30days"),
            ("AWS_READ_TIMEOUT", ClientConfigKey::ReadTimeout, "60s"),
        ];
        for (variable, key, value) in defaults {
            if std::env::var_os(variable).is_none() {
                builder = builder.with_config(Setting::Client(key), value);
            }
        }
        Self::built_by(builder)
    }

    fn built_by(builder: AmazonS3Builder) -> io::Result<Self> {
        let connector = Connector::default();
        Ok(Self(builder.with_http_connector(connector.clone()).build().map_err(explain)?, connector))
    }

    fn keys_under(&self, folder: &Key) -> io::Result<Vec<Key>> {
        call(self.0.list(Some(folder)).map_ok(|object| object.location).try_collect())
    }

    /// A page may be empty although more follow, as over many deleted versions.
    fn has_keys_under(&self, folder: &Key, counts: impl Fn(&Key) -> bool) -> io::Result<bool> {
        let (prefix, mut options) =
            (format!("{folder}/"), PaginatedListOptions { max_keys: Some(1), ..Default::default() });
        loop {
            let page = call(self.0.list_paginated(Some(&prefix), options))?;
            let has_keys = page.result.objects.iter().any(|object| counts(&object.location));
            if has_keys || page.page_token.is_none() {
                return Ok(has_keys);
            }
            options = PaginatedListOptions { page_token: page.page_token, ..Default::default() };
        }
    }

    /// object_store cannot list them, but it can sign the request.
    fn uploads(&self, prefix: &str, after: Option<&(String, String)>) -> io::Result<Uploads> {
        let after = after.into_iter().flat_map(|(key, id)| [("key-marker", key.as_str()), ("upload-id-marker", id)]);
        let options =
            SignedUrlOptions::new().with_query([("uploads", ""), ("prefix", prefix)].into_iter().chain(after));
        let url = call(self.0.signed_url_opts(Method::GET, &Key::ROOT, Duration::from_secs(600), &options))?;
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.uri_mut() = url.as_str().parse().map_err(io::Error::other)?;
        let http = self.1.0.lock().clone().expect("the store has connected");
        let response = wait(http.execute(request)).map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("listing unfinished uploads gave {}", response.status())));
        }
        let page = wait(response.into_body().bytes()).map_err(io::Error::other)?;
        Uploads::parse(&String::from_utf8_lossy(&page)).map_err(io::Error::other)
    }

    /// Aborts the upload that is noted at `staged`, and removes the note.
    fn abandon(&self, staged: &Key) -> io::Result<()> {
        let Some(note) = if_found(call(async { self.0.get(staged).await?.bytes().await }))? else { return Ok(()) };
        if let Some((target, upload)) = String::from_utf8_lossy(&note).split_once('\n') {
            if_found(call(self.0.abort_multipart(&key(target.as_ref())?, &upload.to_owned())))?;
        }
        call(self.0.delete(staged))
    }
}

impl FileSystem for S3 {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        let key = key(path)?;
        if key.is_root() {
            return Ok(Entry::Folder);
        }
        match if_found(call(self.0.head(&key)))? {
            Some(object) if object.size > 0 => Ok(file(object)),
            // Some tools mark a folder with an empty object.
            _ if self.has_keys_under(&key, |_| true)? => Ok(Entry::Folder),
            Some(object) => Ok(file(object)),
            None => Err(io::Error::new(io::ErrorKind::NotFound, "no such object or folder")),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        let listing = call(self.0.list_with_delimiter(Some(&key(folder)?)))?;
        let files = listing.objects.into_iter().filter(|object| !is_marker(&object.location));
        let files = files.map(|object| (object.location.clone(), file(object)));
        // Stores with real folders, such as SeaweedFS, go on listing one for a while after its last key is deleted.
        let folders = map_in_parallel(&listing.common_prefixes, |prefix| -> io::Result<_> {
            let has_keys =
                check_name(prefix.as_ref()).is_err() || self.has_keys_under(prefix, |key| !is_marker(key))?;
            Ok(has_keys.then(|| (prefix.clone(), Entry::Folder)))
        })?;
        let named = |(key, entry): (Key, Entry)| {
            let entry = check_name(key.as_ref()).map_or_else(|odd| Entry::Other(odd.to_string()), |()| entry);
            (key.filename().unwrap_or_default().into(), entry)
        };
        Ok(files.chain(folders.into_iter().flatten()).map(named).collect())
    }

    fn read(&self, file: &Path, version: &Version, range: Range<u64>) -> io::Result<Box<dyn BufRead>> {
        let (store, key, tag) = (self.0.clone(), key(file)?, Some(version.tag.clone()).filter(|tag| !tag.is_empty()));
        Ok(Box::new(RangeReader::new(range, version.len, move |range: Range<u64>| {
            let options = GetOptions { range: Some(range.into()), if_match: tag.clone(), ..Default::default() };
            Ok(call(store.get_opts(&key, options))?.into_stream().map_err(explain).boxed())
        })))
    }

    fn download(&self, file: &Path, out: &mut dyn Write) -> io::Result<()> {
        let mut pieces = call(self.0.get(&key(file)?))?.into_stream();
        while let Some(piece) = call(pieces.try_next())? {
            out.write_all(&piece)?;
        }
        Ok(())
    }

    fn create_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn touch(&self, file: &Path) -> io::Result<()> {
        call(self.0.put(&key(file)?, Bytes::new().into())).map(drop)
    }

    fn stage(&self, staged: &Path, target: &Path) -> io::Result<Box<dyn StagedFile>> {
        let (claim, staged, target) = (key(&staged.with_file_name(CLAIM))?, key(staged)?, key(target)?);
        let id = call(self.0.create_multipart(&target))?;
        // `discard` removes the claim and then lists the notes, so either it sees this note or this sees no claim.
        let noted = call(self.0.put(&staged, format!("{target}\n{id}").into())).and_then(|_| call(self.0.head(&claim)));
        if let Err(error) = noted {
            _ = call(self.0.abort_multipart(&target, &id));
            _ = call(self.0.delete(&staged));
            return Err(error);
        }
        Ok(Box::new(Upload::new(self.0.clone(), target, id)))
    }

    fn publish(&self, staged: &Path, target: &Path, receipt: &Bytes) -> io::Result<()> {
        let Receipt { id, parts, size } = serde_json::from_slice(receipt)?;
        let parts = parts.into_iter().map(|content_id| PartId { content_id }).collect();
        let (staged, target) = (key(staged)?, key(target)?);
        if let Err(error) = call(self.0.complete_multipart(&target, &id, parts)) {
            // The reply may have been lost, and the repeat refused. Whoever aborts the upload removes its note.
            let is_there = call(self.0.head(&target)).is_ok_and(|object| object.size == size);
            if !is_there || call(self.0.head(&staged)).is_err() {
                return Err(error);
            }
        }
        call(self.0.delete(&staged))
    }

    /// An upload has no note if the reply to its start was lost.
    fn abandon_unpublished(&self, folder: &Path, is_own: &dyn Fn(&str) -> bool) -> io::Result<()> {
        let (folder, mut last) = (format!("{}/", key(folder)?), None);
        loop {
            let Uploads { mut open, is_truncated } = self.uploads(&folder, last.as_ref())?;
            for (target, id) in open.iter().filter(|(target, _)| target.strip_prefix(&folder).is_some_and(is_own)) {
                if_found(call(self.0.abort_multipart(&key(target.as_ref())?, id)))?;
            }
            last = open.pop().filter(|_| is_truncated);
            if last.is_none() {
                return Ok(());
            }
        }
    }

    fn discard(&self, staging: &Path) -> io::Result<()> {
        if_found(call(self.0.delete(&key(&staging.join(CLAIM))?)))?;
        self.keys_under(&key(staging)?)?.iter().try_for_each(|staged| self.abandon(staged))
    }

    fn can_rename(&self) -> bool {
        false
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn remove_all(&self, path: &Path) -> io::Result<()> {
        let key = key(path)?;
        let mut keys = self.keys_under(&key)?;
        keys.retain(|key| !is_marker(key));
        keys.iter().try_for_each(|key| check_name(key.as_ref()))?;
        let keys = keys.into_iter().chain([key]);
        call(self.0.delete_stream(stream::iter(keys.map(Ok)).boxed()).try_for_each(async |_| Ok(())))
    }

    fn remove_if_empty(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

fn key(path: &Path) -> io::Result<Key> {
    let path = path.to_string_lossy();
    check_name(&path).and_then(|()| Key::parse(path).map_err(io::Error::other))
}

fn check_name(key: &str) -> io::Result<()> {
    let refusal =
        || io::Error::other(format!("the key {} is not a path; rename it with another tool", key.replace(ODD, "")));
    if key.contains(ODD) { Err(refusal()) } else { Ok(()) }
}

/// Consoles make an empty object whose key ends in a slash, to show an empty folder.
fn is_marker(key: &Key) -> bool {
    key.filename() == Some(ODD)
}

fn file(object: ObjectMeta) -> Entry {
    Entry::File(Version { len: object.size, tag: object.e_tag.unwrap_or_default() })
}

fn call<T>(call: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    wait(call).map_err(explain)
}

fn explain(error: object_store::Error) -> io::Error {
    let mut message = error.to_string();
    // The HTTP client keeps what the socket said out of its own message.
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last().map(ToString::to_string);
    if let Some(root) = root.filter(|root| !message.contains(root)) {
        message = format!("{message}: {root}");
    }
    match error {
        object_store::Error::Precondition { .. } => changed(),
        object_store::Error::NotFound { .. } => io::Error::new(io::ErrorKind::NotFound, message),
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => {
            io::Error::other(format!("access is denied; check the AWS_* variables of this process: {message}"))
        }
        _ => io::Error::other(message),
    }
}

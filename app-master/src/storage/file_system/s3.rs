//! S3, and the stores that speak its protocol.
//!
//! S3 cannot rename, so a staged file is a multipart upload to its final key, which publishing completes. An upload's
//! id is kept in an object at the staged name, so that the driver can abort those of attempts that lost or died.

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use object_store::{ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutPayloadMut};
use tokio::task::JoinHandle;

use super::remote::{RUNTIME, RangeReader, wait};
use super::{CLAIM, Entry, FileSystem, StagedFile, Version, changed, if_found};
use crate::codec;
use crate::storage::parallel;

/// The size of an upload's first thousand parts. S3 allows ten thousand, so each further thousand grows by as much.
const PART: usize = 8 << 20;

pub(super) struct S3(AmazonS3);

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
        builder.build().map(Self).map_err(explain)
    }

    fn keys_under(&self, folder: &Key) -> io::Result<Vec<Key>> {
        call(self.0.list(Some(folder)).map_ok(|object| object.location).try_collect())
    }

    /// A page may be empty although more follow, as over many deleted versions.
    fn has_keys_under(&self, folder: &Key) -> io::Result<bool> {
        let (prefix, mut options) =
            (format!("{folder}/"), PaginatedListOptions { max_keys: Some(1), ..Default::default() });
        loop {
            let page = call(self.0.list_paginated(Some(&prefix), options))?;
            if !page.result.objects.is_empty() || page.page_token.is_none() {
                return Ok(!page.result.objects.is_empty());
            }
            options = PaginatedListOptions { page_token: page.page_token, ..Default::default() };
        }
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
            _ if self.has_keys_under(&key)? => Ok(Entry::Folder),
            Some(object) => Ok(file(object)),
            None => Err(io::Error::new(io::ErrorKind::NotFound, "no such object or folder")),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        let folder = key(folder)?;
        let listing = call(self.0.list_with_delimiter(Some(&folder)))?;
        let files = listing.objects.into_iter().map(|object| (object.location.clone(), file(object)));
        // Stores with real folders, such as SeaweedFS, go on listing one for a while after its last key is deleted.
        let folders = parallel::try_map(&listing.common_prefixes, |prefix| {
            self.has_keys_under(prefix).map(|has_keys| has_keys.then(|| (prefix.clone(), Entry::Folder)))
        })?;
        let entries = files.chain(folders.into_iter().flatten());
        let inside = entries.filter(|(key, _)| *key != folder);
        Ok(inside.map(|(key, entry)| (key.filename().unwrap_or_default().into(), entry)).collect())
    }

    fn read(&self, file: &Path, version: &Version, range: Range<u64>) -> io::Result<Box<dyn BufRead>> {
        let (store, key, tag) = (self.0.clone(), key(file)?, Some(version.tag.clone()).filter(|tag| !tag.is_empty()));
        Ok(Box::new(RangeReader::new(range, version.len, move |range: Range<u64>| {
            let options = GetOptions { range: Some(range.into()), if_match: tag.clone(), ..Default::default() };
            Ok(call(store.get_opts(&key, options))?.into_stream().map_err(explain).boxed())
        })))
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
        let (store, filling) = (self.0.clone(), PutPayloadMut::new());
        Ok(Box::new(Upload { store, target, id, filling, sending: None, sent: Vec::new() }))
    }

    fn publish(&self, staged: &Path, target: &Path, receipt: &Bytes) -> io::Result<()> {
        let (id, parts): (String, Vec<String>) = codec::decode(receipt).map_err(io::Error::other)?;
        let parts = parts.into_iter().map(|content_id| PartId { content_id }).collect();
        call(self.0.complete_multipart(&key(target)?, &id, parts))?;
        call(self.0.delete(&key(staged)?))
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
        let keys = self.keys_under(&key)?.into_iter().chain([key]);
        call(self.0.delete_stream(stream::iter(keys.map(Ok)).boxed()).try_for_each(async |_| Ok(())))
    }

    fn remove_if_empty(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

/// Sends one part while the task fills the next.
struct Upload {
    store: AmazonS3,
    target: Key,
    id: String,
    filling: PutPayloadMut,
    sending: Option<JoinHandle<object_store::Result<PartId>>>,
    sent: Vec<String>,
}

impl Upload {
    fn send_part(&mut self) -> io::Result<()> {
        self.settle()?;
        let (store, target, id) = (self.store.clone(), self.target.clone(), self.id.clone());
        let (index, part) = (self.sent.len(), std::mem::take(&mut self.filling).freeze());
        self.sending = Some(RUNTIME.spawn(async move { store.put_part(&target, &id, index, part).await }));
        Ok(())
    }

    fn settle(&mut self) -> io::Result<()> {
        if let Some(sending) = self.sending.take() {
            self.sent.push(wait(sending)?.map_err(explain)?.content_id);
        }
        Ok(())
    }

    fn room(&self) -> usize {
        let index = self.sent.len() + usize::from(self.sending.is_some());
        PART * (1 + index / 1000) - self.filling.content_length()
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.room() == 0 {
            self.send_part()?;
        }
        let len = bytes.len().min(self.room());
        self.filling.push(Bytes::copy_from_slice(&bytes[..len]));
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl StagedFile for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<Bytes> {
        self.send_part()?;
        self.settle()?;
        Ok(codec::encode(&(self.id, self.sent)).map_err(io::Error::other)?.into())
    }
}

fn key(path: &Path) -> io::Result<Key> {
    Key::parse(path.to_string_lossy()).map_err(io::Error::other)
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

#[cfg(test)]
mod tests {
    use std::io::BufReader;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_folder_exists_although_the_first_page_of_its_listing_is_empty() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let store = AmazonS3Builder::new().with_endpoint(format!("http://{}", listener.local_addr().unwrap()));
        let store = store.with_bucket_name("bucket").with_allow_http(true).with_skip_signature(true);
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let head = Vec::from_iter(
                    BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
                );
                let page = match head[0].contains("continuation-token=more") {
                    true => {
                        "<Contents><Key>a/1</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
                    }
                    false => "<IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken>",
                };
                let status = if head[0].starts_with("HEAD") { "404 Not Found" } else { "200 OK" };
                _ = write!(
                    socket,
                    "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n<ListBucketResult>{page}</ListBucketResult>"
                );
            }
        });
        assert!(matches!(S3(store.build().unwrap()).entry("/a".as_ref()), Ok(Entry::Folder)));
    }
}

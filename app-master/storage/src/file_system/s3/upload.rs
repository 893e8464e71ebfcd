//! A staged file on S3: a multipart upload that is left open.

use std::io::{self, Write};

use bytes::Bytes;
use object_store::PutPayloadMut;
use object_store::aws::AmazonS3;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::explain;
use crate::file_system::StagedFile;
use crate::file_system::remote::{RUNTIME, wait};

/// The size of an upload's first thousand parts. S3 allows ten thousand, so each further thousand grows by as much.
const PART: usize = 8 << 20;

/// What completes an upload.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub id: String,
    pub parts: Vec<String>,
    pub size: u64,
}

/// Sends one part while the task fills the next.
pub struct Upload {
    store: AmazonS3,
    target: Key,
    id: String,
    filling: PutPayloadMut,
    sending: Option<JoinHandle<object_store::Result<PartId>>>,
    sent: Vec<String>,
    size: u64,
}

impl Upload {
    pub fn new(store: AmazonS3, target: Key, id: String) -> Self {
        Self { store, target, id, filling: PutPayloadMut::new(), sending: None, sent: Vec::new(), size: 0 }
    }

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
        self.size += len as u64;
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
        Ok(serde_json::to_vec(&Receipt { id: self.id, parts: self.sent, size: self.size })?.into())
    }
}

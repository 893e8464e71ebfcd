//! Serves an executor's blocks to the other processes of its application.

use std::io::{self, BufWriter, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use super::chunk::copy_exact;
use super::store::BlockStore;
use super::{FetchReply, FetchRequest};
use crate::net::{self, Credentials, Served, Service, Socket};

/// Call it inside a runtime, which does the handshakes. Each peer then gets a thread.
pub fn serve(listener: TcpListener, credentials: &Credentials, store: Arc<BlockStore>) -> io::Result<()> {
    net::serve(listener, credentials, Service::Blocks, async move |stream| {
        let connection = Socket::detach(stream)?;
        thread::Builder::new().name("stokehold-peer".into()).spawn(move || answer(connection, &store)).map(drop)
    })
}

fn answer(connection: Served, store: &BlockStore) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(64 << 10, connection);
    loop {
        let FetchRequest { sections, mut skip } = net::read_frame(writer.get_mut())?;
        for section in sections {
            let skip = std::mem::take(&mut skip);
            match store.section(section) {
                Err(error) => net::write_frame(&mut writer, &FetchReply::Err(error.to_string()))?,
                Ok((mut bytes, heading)) => {
                    net::write_frame(&mut writer, &FetchReply::Ok(heading))?;
                    copy_exact(&mut bytes, skip.min(heading.length), &mut io::sink())?;
                    copy_exact(&mut bytes, heading.length.saturating_sub(skip), &mut writer)?;
                }
            }
        }
        writer.flush()?;
    }
}

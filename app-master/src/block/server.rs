//! Serves an executor's blocks to the other processes of its application.

use std::io::{self, Write};
use std::net::TcpListener;
use std::sync::Arc;

use super::chunk::copy_exact;
use super::{BlockStore, FetchReply, FetchRequest};
use crate::net::{self, Connection, Credentials, Service};

pub(crate) fn serve(listener: TcpListener, credentials: Arc<Credentials>, store: Arc<BlockStore>) -> io::Result<()> {
    net::serve(listener, credentials, Service::Blocks, move |connection| answer(connection, &store))
}

fn answer(Connection { mut reader, mut writer }: Connection, store: &BlockStore) -> io::Result<()> {
    loop {
        let FetchRequest { blocks, section } = net::read_frame(&mut reader)?;
        for block in blocks {
            match store.section(block, section) {
                Err(error) => net::write_frame(&mut writer, &FetchReply::Err(error.to_string()))?,
                Ok((mut bytes, len)) => {
                    net::write_frame(&mut writer, &FetchReply::Ok(len))?;
                    copy_exact(&mut bytes, len, &mut writer)?;
                }
            }
        }
        writer.flush()?;
    }
}
